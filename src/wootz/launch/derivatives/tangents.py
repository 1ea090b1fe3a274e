"""A kernel's `jvp` as a plain kernel of the primals and tangents, which has derivatives in turn."""

from __future__ import annotations

from typing import Any

from wootz.errors import CompileError
from wootz.frontend.kernel import Translation
from wootz.frontend.signature import CallSignature, member_name, positions
from wootz.ir import ops
from wootz.ir.core import Role, Signature
from wootz.ir.rewriter import substitute
from wootz.language.threads import Const
from wootz.passes.collisions.overlaps import decide_overlaps
from wootz.passes.collisions.updates import commit_updates
from wootz.passes.derivatives.launches import Request, differentiate
from wootz.passes.derivatives.requirements import LaunchRequirements


def with_tangents(body: Const, primals: Any, tangents: Any) -> None:
    """A kernel that does `body(primals)`, and carries along the `tangents` that are not `None`.

    Each lies as its array does, and no two arrays overlap.
    """
    body(primals)


def carry_tangents(kernel: Translation, signature: CallSignature) -> Translation:
    """Give the front end's translation of `with_tangents` its meaning."""
    function, geometry = kernel.function, kernel.geometry
    places = {name: position for name, _, position in positions(signature)}
    names = [
        [member_name(own, k) for own in ("primals", "tangents")] for k in range(_count(signature))
    ]
    partners = {places[primal]: places[tangent] for primal, tangent in names if tangent in places}
    count, is_apart = (
        len(function.parameters),
        LaunchRequirements(function, geometry, (), 0).keeps_apart,
    )
    decide_overlaps(function, is_apart)
    commit_updates(function, geometry, is_apart)
    derived = differentiate(function, geometry, Request(False, tuple(partners)), len(kernel.sites))
    function = derived.function
    own, shadows = function.parameters[:count], function.having(Role.SHADOW)
    new = {
        s: own[partners[k]] for s, k in zip(shadows, derived.shadowed, strict=True) if k in partners
    }
    if len(function.parameters) != count + len(new) or any(
        s.type != p.type for s, p in new.items()
    ):
        raise CompileError(
            "this launch has no second derivative",
            kernel.span,
            hint="one of 16-bit arrays has none, nor one that itself takes a gradient by memory",
        )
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
    return kernel._replace(function=function)


def _count(signature: CallSignature) -> int:
    return len(getattr(dict(signature.arguments)["primals"], "members", ()))
