"""Puts the GPU libraries of a Python worker within its budget of memory."""
