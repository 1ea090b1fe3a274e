"""How code on the CPU and the worker pool share the duty to poll for signals."""

UNBOUNDED = 1 << 20
"""A kernel whose items cost this many operations polls for itself. For others, the pool does."""
INTERVAL = 1 << 20
"""The operations that such a kernel, or a host function, runs between two polls."""
