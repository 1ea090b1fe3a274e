"""What `wz.torch.function` gives: `wootz::call`, with a kernel's own parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from wootz.interop.operators import Backward, Definition, Outputs, one_or_all
from wootz.interop.torch import keys, registration
from wootz.interop.torch.registration import CALL
from wootz.interop.torch.tensors import kind_of
from wootz.launch import pickling, pytorch
from wootz.launch.kernel import Kernel


class Operator(torch._ops.OpOverload):  # type: ignore[misc]
    def __init__(
        self, kernel: Kernel, outputs: Outputs, backward: Backward | None, launch: Mapping[str, Any]
    ) -> None:
        super().__init__(CALL._overloadpacket, CALL._op, CALL._op_dk, CALL._schema, CALL._tags)
        self._definition = Definition(kernel, outputs, backward, launch, kind_of)
        self._options = {"outputs": outputs, "backward": backward, **launch}
        self._changes = 0
        self.__signature__ = self._definition.inputs
        self.__name__, self.__doc__ = kernel.__name__, kernel.__doc__
        keys.definitions.add(self._definition)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if pytorch.is_compiled(torch):
            return pytorch.untraced(self, arguments, keywords)
        if torch._C._is_tracing():
            raise RuntimeError("`torch.jit.trace` would fix a kernel's grid; use `torch.export`")
        application, tensors = self._definition.apply(arguments, keywords)
        return one_or_all(registration.call(self._definition, application, tensors))

    @property
    def _torchdynamo_inline(self) -> Callable[..., Any]:
        """What PyTorch's compiler traces in its place. The compiler's guards ask again before each
        call, and so it compiles anew when something that the kernel captures has changed.
        """
        from wootz.interop.torch import dynamo

        if not all(form.seen.hold() for form in self._definition.compiled):
            self._definition.compiled.clear()
            self._changes += 1
        return dynamo.traceable(self._definition, str(self._changes))

    def __hash__(self) -> int:
        return id(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduce_call(
            self._definition.kernel, self._options | {"decorator": "torch.function"}
        )

    def __repr__(self) -> str:
        return f"<wootz operator {self._definition.kernel.__name__}>"
