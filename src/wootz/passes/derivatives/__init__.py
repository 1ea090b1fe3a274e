"""Derivatives, as transformations of the IR that run before any target is chosen.

`requests.py` expands those that a kernel asks for, and `launches.py` differentiates whole kernels.
Both hand a `primal` to `forward.py` or `reverse.py`. What those give is IR again, so it can be
differentiated in turn.

The calculus is in `rules`, `collectives` and `tile_algebra`. Where the chain rule alone would be
wrong, at `ties`, `roots` and `branch_points`, the function is first amended. Arrays have `shadows`,
reached at `places`. Going backwards needs the past, which a `forward_sweep` keeps in `checkpoints`
and `tapes`. A short kernel's reverse then goes through `straightening`, the sums of its `stencils`
become `gathers`, and in a program it may run `out_of_place`.
"""
