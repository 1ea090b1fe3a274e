"""Which comparisons are with another library, and which of those counts.

Any other comparison is a baseline of Wootz's own, such as the same kernel without bounds checks.
"""

from importlib import import_module

_MODULES = {
    "CUDA C": "cupy",
    "CuPy": "cupy",
    "FlashAttention": "torch",
    "JAX": "jax",
    "MLX": "mlx.core",
    "NumPy": "numpy",
    "Numba": "numba",
    "PyTorch": "torch",
    "Triton": "triton",
    "cuBLAS": "torch",
    "cuDNN": "torch",
    "torch.compile": "torch",
}
"""The module through which a peer runs, by the start of the peer's name."""


def _module(result):
    return next((m for name, m in _MODULES.items() if result.peer_name.startswith(name)), None)


def version(result):
    """The version of the peer that has just been measured, or "" for a baseline."""
    module = _module(result)
    if module is None:
        return ""
    return f"{module.partition('.')[0]} {import_module(module).__version__}"


def best(results):
    """For each workload that has peers, its result against the fastest."""
    workloads = {}
    for result in filter(_module, results):
        workloads.setdefault(result.workload, []).append(result)
    return [min(peers, key=lambda result: result.peer) for peers in workloads.values()]


def baselines(results):
    return [result for result in results if not _module(result)]
