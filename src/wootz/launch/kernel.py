"""The `@wz.kernel` decorator. It loads nothing of the compiler until a kernel is first used."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

from wootz.launch import pytorch
from wootz.launch.compiled import Compiled
from wootz.launch.grid import read_group_size
from wootz.native import locks
from wootz.provenance import host_only

if TYPE_CHECKING:
    from wootz.frontend.captures import Observations
    from wootz.launch.derivatives.launcher import DerivativeLauncher
    from wootz.launch.kernel_launcher import KernelLauncher
    from wootz.runtime.registry import DeviceLike

Sizes: TypeAlias = int | Sequence[int]


class Kernel(Compiled):
    """A function that every thread of a grid runs. Call it to launch it.

    Besides the function's arguments, a launch takes `grid=` (that many threads) or `groups=`
    (that many thread blocks), and may take `group_size=` and `device=`.
    """

    is_kernel = True
    _seen: Observations | None = None

    if TYPE_CHECKING:

        def __call__(
            self,
            /,
            *arguments: Any,
            grid: Sizes | None = None,
            groups: Sizes | None = None,
            group_size: Sizes | None = None,
            device: DeviceLike | None = None,
            **keywords: Any,
        ) -> None: ...

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        boundscheck: bool = True,
        fastmath: bool = False,
        group_size: Sizes | None = None,
    ) -> None:
        super().__init__("kernel", function, boundscheck=boundscheck, fastmath=fastmath)
        self._group_size = read_group_size(group_size)

    @locks.once
    def _launcher(self) -> KernelLauncher:
        from wootz.launch.kernel_launcher import KernelLauncher
        from wootz.launch.specialise import Options

        options = Options(**self._options, seen=self._seen)
        return KernelLauncher(self._function, options, self._group_size)

    def _seeing(self, seen: Observations | None) -> Kernel:
        """A kernel like it, for which what it captures stays as it was `seen`."""
        kernel = Kernel(self._function, group_size=self._group_size, **self._options)
        kernel._seen = seen
        return kernel

    @overload
    def inspect(self, /, *arguments: Any, target: Literal["metallib"], **launch: Any) -> bytes: ...
    @overload
    def inspect(self, /, *arguments: Any, target: str = "ir", **launch: Any) -> str: ...
    def inspect(
        self,
        /,
        *arguments: Any,
        target: str = "ir",
        after: str | None = None,
        arch: str | None = None,
        derivative: Literal["vjp", "backward", "jvp"] | None = None,
        **launch: Any,
    ) -> str | bytes:
        """The code that this launch would run, on any machine.

        `target` is "ir", "msl", "air", "metallib", "ptx", or for the CPU "llvm" or "asm". With
        `after`, it gives that target's IR after the pass of that name. `arch` names an NVIDIA GPU,
        as "sm_90a" does. With `derivative`, the arguments and the code are that method's.
        Without `grid=` or `groups=`, the launch is of one group.
        """
        from wootz.launch.inspection import Query

        query = Query(target, after, arch)
        if derivative is None:
            return self._launcher.inspect(query, arguments, launch)
        if derivative not in ("vjp", "backward", "jvp"):
            raise ValueError(f"`derivative` must be 'vjp', 'backward' or 'jvp', not {derivative!r}")
        launcher: DerivativeLauncher = getattr(self, f"_{derivative}")
        return launcher.inspect(query, arguments, launch)

    def vjp(self, /, *arguments: Any, **launch: Any) -> None:
        """Launch the kernel, and then carry gradients back through it.

        The shadow of each `wz.Dual` turns from the gradient by its array after the launch into
        that by its array before.
        """
        self._differentiate("vjp", arguments, launch)

    def backward(self, /, *arguments: Any, **launch: Any) -> None:
        """`vjp` without its launch.

        Given the arrays as they were before one, it updates the shadows and changes nothing else.
        """
        self._differentiate("backward", arguments, launch)

    def jvp(self, /, *arguments: Any, **launch: Any) -> None:
        """Launch the kernel, and carry the tangent in the shadow of each `wz.Dual` along."""
        self._differentiate("jvp", arguments, launch)

    def _differentiate(self, name: str, arguments: Sequence[Any], launch: dict[str, Any]) -> None:
        if pytorch.is_traced():
            pytorch.untraced(self._launch_derivative, (name, arguments, launch), {})
        else:
            self._launch_derivative(name, arguments, launch)

    def _launch_derivative(self, name: str, arguments: Sequence[Any], launch: Any) -> None:
        getattr(self, f"_{name}").plans.entry(*arguments, **launch)

    @locks.once
    def _vjp(self) -> DerivativeLauncher:
        return self._derivative_launcher("vjp")

    @locks.once
    def _backward(self) -> DerivativeLauncher:
        return self._derivative_launcher("backward")

    @locks.once
    def _jvp(self) -> DerivativeLauncher:
        return self._derivative_launcher("jvp")

    def _derivative_launcher(self, name: str) -> DerivativeLauncher:
        from wootz.launch.derivatives.launcher import DerivativeLauncher
        from wootz.launch.specialise import Options

        options = Options(**self._options, seen=self._seen)
        return DerivativeLauncher(self._function, options, self._group_size, name=name)


@overload
def kernel(
    function: Callable[..., Any],
    /,
    *,
    boundscheck: bool = True,
    fastmath: bool = False,
    group_size: Sizes | None = None,
) -> Kernel: ...
@overload
def kernel(
    *, boundscheck: bool = True, fastmath: bool = False, group_size: Sizes | None = None
) -> Callable[[Callable[..., Any]], Kernel]: ...
@host_only
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    boundscheck: bool = True,
    fastmath: bool = False,
    group_size: Sizes | None = None,
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Make a function a kernel, as `@wz.kernel` or with options.

    Without `boundscheck`, indices and Python's integers are trusted to be in range. `fastmath`
    allows float32 for a thread's Python floats, and NVIDIA's approximate instructions.
    `group_size` is the default for its launches.
    """
    make = functools.partial(
        Kernel, boundscheck=boundscheck, fastmath=fastmath, group_size=group_size
    )
    return make if function is None else make(function)
