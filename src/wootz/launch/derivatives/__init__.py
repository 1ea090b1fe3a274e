"""`Kernel.vjp`, `Kernel.backward` and `Kernel.jvp`."""
