"""NumPy's functions, each written once, in plain Python over the few in `primitives.py`.

CPython runs this source for a `wz.Array`, and the front end inlines it for a kernel's vectors,
matrices and tiles and for the arrays of `wz.jit`. So it keeps to the kernel language, and a size
in it may be known only at run time. Its checks raise NumPy's exceptions; the front end reports one
that is certain as a `CompileError` at the user's line.
"""
