"""Spares threads the float64 arithmetic that Python's floats would cost them."""
