"""Compiles, caches and loads kernels."""
