"""A kernel's `jvp` as a plain kernel of the primals and tangents, which has derivatives in turn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wootz.errors import CompileError
from wootz.frontend.kernel import Translation
from wootz.frontend.signature import CallSignature, member_name, positions
from wootz.ir import ops
from wootz.ir.core import Function, Role, Signature
from wootz.ir.rewriter import substitute
from wootz.language.threads import Const
from wootz.passes.collisions.overlaps import decide_overlaps
from wootz.passes.collisions.updates import commit_updates
from wootz.passes.derivatives.launches import Derived, Request, differentiate
from wootz.passes.derivatives.requirements import LaunchRequirements, Overlaps


def with_tangents(body: Const, primals: Any, tangents: Any) -> None:
    """A kernel that does `body(primals)`, and carries along the `tangents` that are not `None`.

    Each lies as its array does, and no two arrays overlap.
    """
    body(primals)


def carry_tangents(kernel: Translation, signature: CallSignature) -> Translation:
    """Give the front end's translation of `with_tangents` its meaning."""
    places = {name: position for name, _, position in positions(signature)}
    names = [
        [member_name(own, k) for own in ("primals", "tangents")] for k in range(_count(signature))
    ]
    partners = {places[primal]: places[tangent] for primal, tangent in names if tangent in places}
    request = Request(False, tuple(partners))
    derived = differentiate(differentiable(kernel), kernel.geometry, request, len(kernel.sites))
    if not (function := shadows_as_arguments(derived, partners)):
        raise CompileError(
            "this launch has no second derivative",
            kernel.span,
            hint="one of 16-bit arrays has none, nor one that itself takes a gradient by memory",
        )
    return kernel._replace(function=function)


def differentiable(kernel: Translation, overlaps: Overlaps = ()) -> Function:
    """Its function, in which all is decided that a derivative must know."""
    is_apart = LaunchRequirements(kernel.function, kernel.geometry, overlaps, 0).keeps_apart
    decide_overlaps(kernel.function, is_apart)
    return commit_updates(kernel.function, kernel.geometry, is_apart)


def shadows_as_arguments(derived: Derived, partners: Mapping[int, int]) -> Function | None:
    """Its function, in which the shadow of each array is the argument at its partner's position;
    or `None` if it needs more than that.
    """
    function = derived.function
    own, shadows = function.parameters[: derived.requirements.given], function.having(Role.SHADOW)
    new = {
        s: own[partners[k]] for s, k in zip(shadows, derived.shadowed, strict=True) if k in partners
    }
    if len(function.parameters) != len(own) + len(new) or any(
        s.type != p.type for s, p in new.items()
    ):
        return None
    function.body.ops = [
        op for op in function.body.ops if not (op.kind is ops.assume and op.operands[0] in new)
    ]
    substitute(function.body, new)
    function.body.arguments = own
    roles, arrays = function.signature
    function.signature = Signature(
        {p: role for p, role in roles.items() if p not in new},
        {p: axes for p, axes in arrays.items() if p not in new}
        | {p: arrays[shadow] for shadow, p in new.items()},
    )
    return function


def _count(signature: CallSignature) -> int:
    return len(getattr(dict(signature.arguments)["primals"], "members", ()))
