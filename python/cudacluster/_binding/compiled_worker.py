"""The names of the worker's extension module. The stub file beside this one describes them."""

from cudacluster._binding import extensions

globals().update(
    (name, value) for name, value in vars(extensions.load("worker")).items() if name[0] != "_"
)
