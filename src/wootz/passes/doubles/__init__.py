"""Spares threads what float64 arithmetic it can, and does the rest in software where it must."""
