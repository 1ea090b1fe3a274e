"""A kernel as an operator of PyTorch, where the wrapper's time counts."""

import wootz as wz
from benchmarks.harness import against, check, row, wall_times

WIDTH = 4096


@wz.kernel
def rms_norm(x, gain, out):
    at = wz.group.index(), 0
    values = wz.tile.load(x, at, (1, WIDTH)).astype(wz.float32)
    scale = wz.rsqrt(wz.mean(values * values) + 1e-6)
    wz.tile.store(out, at, values * scale * wz.tile.load(gain, 0, WIDTH))


@row("cpu", "cuda")
def operator(device):
    import torch

    ours = wz.torch.function(rms_norm, {"out": lambda x, _: x.shape}, groups=lambda x, _: len(x))
    norms = {
        "wootz": ours,
        "PyTorch eager": lambda x, gain: torch.nn.functional.rms_norm(x, (WIDTH,), gain, 1e-6),
    }
    for dtype, tolerance in (torch.float32, 1e-5), (torch.bfloat16, 1e-2):
        torch.manual_seed(0)
        x, gain, seed = (
            torch.randn(shape, dtype=dtype, device=device.name)
            for shape in ((8, WIDTH), WIDTH, (8, WIDTH))
        )
        inputs = x.requires_grad_(), gain.requires_grad_()

        def both(norm, inputs=inputs, seed=seed):
            return (y := norm(*inputs)), *torch.autograd.grad(y, inputs, seed.to(y.dtype))

        expected = both(norms["PyTorch eager"], [t.double() for t in inputs])
        for name, norm in norms.items():
            for found, exact in zip(both(norm), expected, strict=True):
                check(name, *(t.detach().double().cpu().numpy() for t in (found, exact)), tolerance)
        runs = {"forward": lambda norm, inputs=inputs: norm(*inputs), "both passes": both}
        for passes, run in runs.items():
            calls = {name: lambda run=run, norm=norm: run(norm) for name, norm in norms.items()}
            workload = f"RMSNorm operator 8 x {WIDTH}, {str(dtype)[6:]}, {passes}, host time"
            yield from against(workload, wall_times(calls, calls=50), {"PyTorch eager": 1})
