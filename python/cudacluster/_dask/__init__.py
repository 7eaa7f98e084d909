"""Dask's graphs, annotations and settings. Dask is imported only once there is a graph."""
