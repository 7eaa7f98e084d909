"""`Batch`: submits the tasks of a graph, with no `Future` for the results that stay inside it."""

from typing import Self

from cudacluster._binding.compiled_client import BatchBase
from cudacluster._client import future  # noqa: F401  It names the class of the futures given out.


class Batch(BatchBase):
    """Numbers its results from 0, in the order in which they are added. These are their *slots*.

    Each result is added with its number of readers, and is released when the last has been
    submitted. What is left goes when the batch is closed or dropped, so an exception at any point
    leaves no result without an owner. Only one thread at a time may use a batch.

    | `add_future(future, n_readers)` | Returns a slot for a future of any client |
    | `submit(task, label, args, inputs, digest, n_readers)` | Returns the first output's slot |
    | `future(slot, label)` | Returns the result's `Future`, and counts as a reader |

    `task` has the options. `inputs` are slots or futures, and each occurrence of a slot counts as a
    reader. A `digest` becomes the task's trusted key. A task with several outputs has a sequence as
    `n_readers`, with a number for each.
    """

    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
