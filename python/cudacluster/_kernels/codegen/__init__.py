"""Turns expressions into the sources and the arguments of kernels."""
