"""The operator `wootz::call`, with its rules for shapes, derivatives and `vmap`.

Its autograd kernel works as those of PyTorch's own operators do: it records one level of
derivative and dispatches again. So `torch.func` nests it, inside compiled code too. A call that
nothing watches leaves out the dispatcher, whose two trips through Python cost more than a launch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import _functorch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from wootz.interop.applications import Application, Plan
from wootz.interop.operators import Definition
from wootz.interop.torch import keys
from wootz.interop.torch.tensors import Shapes, Tensors

Run = Callable[[Application, Sequence[torch.Tensor]], Sequence[torch.Tensor]]

library = torch.library.Library("wootz", "FRAGMENT")
library.define(
    "call(str key, Tensor[] arrays, SymInt[] ints, float[] floats) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
CALL = torch.ops.wootz.call.default

_SHAPES, _TENSORS = Shapes(), Tensors()
_PLAIN = torch.Tensor, torch.nn.Parameter


def call(definition: Definition, application: Application, tensors: Sequence[Any]) -> Sequence[Any]:
    if _is_watched(tensors):
        key = keys.key_of(definition, application)
        return CALL(key, tensors, application.ints, application.floats)  # type: ignore[no-any-return]
    if _is_recorded(tensors):
        return WootzCall.apply(definition, application, _evaluate, *tensors)  # type: ignore[no-any-return]
    return application.evaluate(_TENSORS, tensors)


def _is_watched(tensors: Sequence[Any]) -> bool:
    """Whether the dispatcher would do anything but find the autograd kernel and then ours."""
    for t in tensors:
        if type(t) not in _PLAIN or t.is_meta or t.is_conj() or t.is_neg() or t._is_zerotensor():
            return True
        if _functorch.is_functorch_wrapped_tensor(t):
            return True
    return bool(
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._autograd._profiler_enabled()
    )


def _is_recorded(tensors: Sequence[Any]) -> bool:
    is_wanted = torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)
    return bool(is_wanted or forward_ad._current_level >= 0)


def _evaluate(application: Application, tensors: Sequence[Any]) -> Sequence[Any]:
    return application.evaluate(_TENSORS, tensors)


class WootzCall(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """A node of autograd's graph. Profiles and `grad_fn` show its name."""

    @staticmethod
    def forward(
        ctx: Any, definition: Definition, application: Application, run: Run, *tensors: Any
    ) -> Any:
        results = run(application, tensors)
        ctx.definition, ctx.application = definition, application
        ctx.is_authors = definition.backward and not application.derivatives
        ctx.set_materialize_grads(bool(ctx.is_authors))
        # PyTorch then refuses a gradient once one of them has changed.
        ctx.save_for_backward(*tensors, *(results if ctx.is_authors else ()))
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*tensors)
            ctx.inexact = [k for k, t in enumerate(results) if _is_inexact(t)], len(results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        if ctx.is_authors:
            return None, None, None, *_by_author(ctx, cotangents)
        wanted = [k for k, is_wanted in enumerate(ctx.needs_input_grad[3:]) if is_wanted]
        found = _derivative(ctx, True, cotangents, wanted)
        return None, None, None, *map(found.get, range(len(ctx.needs_input_grad) - 3))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        wanted, count = ctx.inexact
        return tuple(map(_derivative(ctx, False, tangents[3:], wanted).get, range(count)))


def _is_inexact(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _derivative(ctx: Any, is_reverse: bool, seeds: Any, wanted: list[int]) -> dict[int, Any]:
    seeded = [k for k, seed in enumerate(seeds) if seed is not None and _is_inexact(seed)]
    if not (seeded and wanted):
        return {}
    if _functorch.is_legacy_batchedtensor(seeds[seeded[0]]):
        raise RuntimeError(
            "a kernel's derivative cannot be vectorised by `vectorize=True` or "
            "`is_grads_batched=True`; use `torch.func.jacrev`, `jacfwd` or `vmap`"
        )
    derived = ctx.application.derived(
        is_reverse, *((wanted, seeded) if is_reverse else (seeded, wanted))
    )
    found = call(ctx.definition, derived, [*ctx.saved_tensors, *[seeds[k] for k in seeded]])
    return dict(zip(wanted, found, strict=True))


def _by_author(ctx: Any, cotangents: Sequence[Any]) -> Sequence[Any]:
    saved, count = ctx.saved_tensors, len(cotangents)
    found: list[Any] = []

    def present(arrays: Any, outputs: Any, cotangents: Any) -> Any:
        """`vmap` takes no `None` as a result."""
        found[:] = ctx.definition.pull_back(ctx.application, arrays, outputs, cotangents)
        return [gradient for gradient in found if gradient is not None]

    function = present
    for _ in range(ctx.application.batch):
        function = torch.vmap(function)
    gradients = iter(function(saved[:-count], saved[-count:], cotangents))
    return [None if gradient is None else next(gradients) for gradient in found]


def _autograd(keyset: Any, key: str, tensors: list[Any], ints: Any, floats: Any) -> list[Any]:
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def run(_: Any, own: Sequence[Any]) -> Sequence[Any]:
        """Recording turns both modes off, but outer levels of `torch.func` need them back."""
        with (
            torch.set_grad_enabled(modes[0]),
            forward_ad._set_fwd_grad_enabled(modes[1]),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            below = keyset & torch._C._after_autograd_keyset
            return CALL.redispatch(below, key, list(own), ints, floats)  # type: ignore[no-any-return]

    if not _is_recorded(tensors):
        return list(run(None, tensors))
    with enable_single_level_autograd_function():
        return list(WootzCall.apply(*keys.find(key, ints, floats), run, *tensors))


def _on_device(key: str, tensors: list[Any], ints: Any, floats: Any) -> list[Any]:
    with torch.no_grad():
        return keys.find(key, ints, floats)[1].evaluate(_TENSORS, tensors)


def _fake(key: str, tensors: list[Any], ints: Any, floats: Any) -> list[Any]:
    with torch.no_grad():
        return Plan(keys.find(key, ints, floats)[1]).evaluate(_SHAPES, tensors)


def _vmap(info: Any, axes: Any, key: str, tensors: list[Any], ints: Any, floats: Any) -> Any:
    definition, application = keys.find(key, ints, floats)
    stacked = [
        t.expand(info.batch_size, *t.shape) if axis is None else t.movedim(axis, 0)
        for t, axis in zip(tensors, axes[1], strict=True)
    ]
    key = keys.key_of(definition, application._replace(batch=application.batch + 1))
    results = CALL(key, stacked, ints, floats)
    return results, [0] * len(results)


library.impl("call", _on_device, "CompositeExplicitAutograd")
library.impl("call", _autograd, "Autograd", with_keyset=True)
torch.library.register_fake(CALL, _fake, lib=library)
torch.library.register_vmap(CALL, _vmap, lib=library)
