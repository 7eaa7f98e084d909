"""Lowers a program's steps on CuPy arrays to fused kernels. docs/architecture.md has the stages."""
