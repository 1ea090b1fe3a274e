"""The kinds of array in compiled code. Each implements the primitives of `wootz.numpy`, no more."""
