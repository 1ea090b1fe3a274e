"""What a launch on Metal costs the host, with Metal's own calls made free. No GPU takes part."""

import wootz as wz
from benchmarks import _free_metal, kernels
from benchmarks.harness import Result, row, wall_times

_TURNS = 64


def _launches(device):
    """Three launches, and three array operations, in each of which every slot is bound anew."""
    a, b, c = (wz.empty(64, wz.float32, device=device) for _ in range(3))

    add = wz.kernel(kernels.add.__wrapped__)  # Its plans are for this device alone.

    def launch():
        add(a, b, c, grid=64)
        add(b, c, a, grid=64)
        add(c, a, b, grid=64)

    return {"launch of three arrays": launch, "a + b": lambda: (a + b, b + c, c + a)}


@row("cpu")
def metal_launches(cpu):
    for version in "34":
        for state in ("busy", "idle"):
            metal = _free_metal.open_device(version, is_busy=state == "busy")
            for workload, run in _launches(metal).items():
                times = wall_times({"metal": run, "cpu": _launches(cpu)[workload]}, calls=_TURNS)
                with _free_metal.counting() as calls:
                    for _ in range(_TURNS):
                        run()
                yield Result(
                    f"Metal {version} made free and {state}: {workload}",
                    times["metal"] / 3,
                    "the same on the CPU",
                    times["cpu"] / 3,
                    0.1,
                    f"{len(calls) / (3 * _TURNS):.1f} calls to Metal",
                )
