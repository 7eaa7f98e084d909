"""Measures and copies the Python values that stay alive on a worker."""
