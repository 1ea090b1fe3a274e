"""Derivatives of whole programs, by running them and taping their array operations and launches.

`transforms` opens a `trace`, to which each `primitive` of the array layer hands its calls. A
handler in `rules`, `launches` or `custom` makes an `Operation` of one, which goes on the `tape`.
Pure operations wait in `segments`, to be fused; and `staging` spares a pure function its Python.
The way back is made of array operations itself, so an outer trace can differentiate it in turn.
"""
