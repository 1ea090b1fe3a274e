"""Help with testing your own kernels."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wootz import dtypes
from wootz.array.creation import asarray
from wootz.language.derivatives import Dual
from wootz.launch.arguments import find_arrays, is_array
from wootz.launch.autotune import TunedKernel
from wootz.launch.derivatives.duals import changed_leaves
from wootz.launch.kernel import Kernel
from wootz.launch.parameters import LAUNCH_KEYWORDS, Parameters
from wootz.launch.staging import choose_device

__all__ = ["check_grads"]

State: TypeAlias = dict[str, NDArray[Any]]


def check_grads(
    kernel: Kernel,
    /,
    *arguments: Any,
    step: float | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    **keywords: Any,
) -> None:
    """Raise `AssertionError` unless the derivatives of this launch agree with the kernel itself.

    Along a random direction, `jvp` must match central differences, and `vjp` must be its transpose.
    The direction moves each `wz.Dual`, whose shadow is not looked at; if there is none, every float
    and array of floats. The launches are on copies. `step` and the relative `tolerance` follow the
    least precise type by default; float64 makes the sharpest test.
    """
    launch = _Launch(kernel, arguments, keywords)
    if not launch.point:
        raise ValueError("no argument is a float or an array of floats")
    epsilon = max(float(_epsilon(value)) for value in launch.point.values())
    step = epsilon ** (1 / 3) if step is None else step
    tolerance = 100 * epsilon ** (2 / 3) if tolerance is None else tolerance
    random = np.random.default_rng(seed)
    direction, weights = (
        {name: _normal(random, value) for name, value in launch.point.items()} for _ in range(2)
    )
    tangents, gradients = launch.derive(kernel.jvp, direction), launch.derive(kernel.vjp, weights)
    above, below, *farther = (launch.moved(direction, n * step) for n in (1, -1, 2, -2))
    for name in above:
        near = (_wide(above[name]) - _wide(below[name])) / (2 * step)
        far = (_wide(farther[0][name]) - _wide(farther[1][name])) / (4 * step)
        # Richardson's extrapolation serves a stiff kernel; the plain difference, one near a kink.
        expected = near + (near - far) / 3
        errors = np.minimum(*(abs(_wide(tangents[name]) - slope) for slope in (near, expected)))
        scale = max(abs(expected).max(initial=0), abs(_wide(above[name])).max(initial=0))
        if not (errors <= tolerance * scale).all():
            worst = tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
            raise AssertionError(
                f"the tangent of `{name}` at {worst} is {tangents[name][worst]}, "
                f"but central differences give {expected[worst]}"
            )
    # A number is not changed by the launch, so its shadow is only added to, like a read array's.
    pushed, pulled = _products(weights, tangents), _products(gradients, direction)
    if not abs(pushed.sum() - pulled.sum()) <= tolerance * np.linalg.norm([*pushed, *pulled]):
        raise AssertionError(
            f"`vjp` is not the transpose of `jvp`: {pulled.sum()} differs from {pushed.sum()}"
        )


class _Launch:
    """`point` has a copy of each argument that moves. One passed twice has one name."""

    def __init__(self, kernel: Kernel, arguments: Any, keywords: dict[str, Any]) -> None:
        self.kernel = kernel
        parameters = Parameters(kernel._function, LAUNCH_KEYWORDS)
        configs = kernel.configs if isinstance(kernel, TunedKernel) else []
        tuned = {name: None for config in configs for name in config if name not in keywords}
        for name in kernel._function.__code__.co_varnames[: len(arguments)]:
            tuned.pop(name, None)
        bound, self.positional = parameters.bind(arguments, tuned | keywords)
        self.bound = [argument for argument in bound if argument.name not in tuned]
        leaves: dict[str, Any] = {}
        self.arguments(lambda name, leaf: leaves.setdefault(name, leaf))
        given = keywords.get("device")
        device = choose_device(given, find_arrays(self.bound, given).values())
        self.settings = {n: keywords[n] for n in LAUNCH_KEYWORDS if n in keywords} | {
            "device": device
        }
        chosen = [name for name, leaf in leaves.items() if isinstance(leaf, Dual)] or list(leaves)
        self.names: dict[str, str] = {}
        self.start: State = {}
        self.point: State = {}
        arrays: dict[int, str] = {}
        for name, leaf in leaves.items():
            primal = _primal(leaf)
            own = self.names[name] = (
                arrays.setdefault(id(primal), name) if is_array(primal) else name
            )
            if is_array(primal):
                self.start[own] = asarray(primal, device="cpu").numpy()
            elif isinstance(primal, float | np.floating | np.ndarray):
                self.start[own] = np.array(primal)
            if name in chosen and own in self.start and _is_inexact(self.start[own]):
                self.point[own] = self.start[own]
        self.arrays = set(arrays.values())

    def arguments(self, change: Callable[[str, Any], Any]) -> list[Any]:
        return [
            b.value if b.is_const else changed_leaves(b.name, b.value, change) for b in self.bound
        ]

    def run(self, launch: Callable[..., None], state: State, shadows: State) -> None:
        def argument(name: str, leaf: Any) -> Any:
            own, value = self.names[name], _primal(leaf)
            if own in self.arrays:
                value = state[own]
            elif own in self.point:
                value = _like(value, state[own])
            return Dual(value, shadows[own]) if own in shadows else value

        values = self.arguments(argument)
        named = zip(self.bound[self.positional :], values[self.positional :], strict=True)
        launch(*values[: self.positional], **{b.name: v for b, v in named}, **self.settings)

    def moved(self, direction: State, distance: float) -> State:
        """The arrays that move, after a launch from `distance` along `direction`."""
        state = copy.deepcopy(self.start)
        for name, change in direction.items():
            state[name][...] = _wide(state[name]) + distance * _wide(change)
        self.run(self.kernel, state, {})
        return {name: state[name] for name in self.point if name in self.arrays}

    def derive(self, mode: Callable[..., None], seeds: State) -> State:
        """The shadows after a launch. A number's is float32, or float64 if the arrays' are."""
        held = min((seeds[name].real.dtype for name in self.arrays & seeds.keys()), default=None)
        shadows = {
            name: seed.copy()
            if name in self.arrays or held == np.float64
            else seed.astype(np.float32)
            for name, seed in seeds.items()
        }
        self.run(mode, copy.deepcopy(self.start), shadows)
        return shadows


def _primal(leaf: Any) -> Any:
    return leaf.primal if isinstance(leaf, Dual) else leaf


def _like(model: Any, value: NDArray[Any]) -> Any:
    """`value` as a number, vector or matrix of the same kind as `model`."""
    if not isinstance(model, np.ndarray):
        return type(model)(value)
    made = model.copy()
    made[...] = value
    return made


def _is_inexact(array: NDArray[Any]) -> bool:
    return dtypes.as_dtype(array.dtype).kind in "fc"


def _epsilon(array: NDArray[Any]) -> Any:
    one = np.ones((), array.real.dtype)
    return np.nextafter(one, one + one) - one


def _wide(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.complex128 if np.iscomplexobj(array) else np.float64)


def _normal(random: np.random.Generator, model: NDArray[Any]) -> NDArray[Any]:
    real, imaginary = random.standard_normal((2, *model.shape))
    return np.array(real + 1j * imaginary if np.iscomplexobj(model) else real).astype(model.dtype)


def _products(left: State, right: State) -> NDArray[np.float64]:
    terms: Iterable[Any] = ((_wide(left[n]).conj() * _wide(right[n])).real.ravel() for n in left)
    return np.concatenate(list(terms))
