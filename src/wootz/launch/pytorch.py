"""What a launch owes PyTorch, which it never imports: to be seen by its tracers and autograd."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

IN_THE_GRAPH = (
    "the kernel would write {}, a tensor in autograd's graph, whose gradients would then be wrong; "
    "use `wz.torch.function`, or pass `tensor.detach()`"
)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def holds_tensor(values: Iterable[Any]) -> bool:
    """Also in a tuple, a dual or another dataclass, but not deeper."""
    return "torch" in sys.modules and any(
        is_tensor(value) or any(map(is_tensor, _parts(value))) for value in values
    )


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, tuple):
        return value
    return [getattr(value, name, None) for name in getattr(value, "__dataclass_fields__", ())]


def is_traced() -> bool:
    """Whether PyTorch is compiling the caller, or has a mode that must see every operation."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(is_compiled(torch) or torch._C._len_torch_dispatch_stack())


def is_compiled(torch: Any) -> bool:
    """Whether its compiler traces the caller; or has given that up, and would try what it calls."""
    return bool(
        torch.compiler.is_dynamo_compiling()
        or torch._C._dynamo.eval_frame.get_eval_frame_callback()
    )


def untraced(f: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Call `f` outside any graph that PyTorch is compiling."""
    torch = sys.modules["torch"]
    if is_compiled(torch):
        return torch.compiler.disable(_call)(f, arguments, keywords)
    keys = torch._C._TorchDispatchModeKey
    makes_graph = any(torch._C._get_dispatch_mode(key) for key in (keys.FAKE, keys.PROXY))
    if makes_graph and holds_tensor([*arguments, *keywords.values()]):
        raise RuntimeError(
            "PyTorch cannot trace this call, which is no plain launch on its tensors alone; "
            "use `wz.torch.function`, or make the call outside the traced function"
        )
    return f(*arguments, **keywords)


def _call(f: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    return f(*arguments, **keywords)


def refuses_write(tensor: Any) -> bool:
    """If not, autograd is told of the write, as of any operation in place."""
    torch = sys.modules["torch"]
    if tensor.grad_fn is not None and torch.is_grad_enabled():
        return True
    torch._C._increment_version((tensor,))
    return False


def note_write(name: str, array: object) -> None:
    if is_tensor(array) and refuses_write(array):
        raise RuntimeError(IN_THE_GRAPH.format(f"`{name}`"))
