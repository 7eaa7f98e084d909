"""Shuffles and rechunks, in which many outputs each need a part of many inputs."""
