"""What Python's operations mean on each kind of value, and how branches and loops merge values."""
