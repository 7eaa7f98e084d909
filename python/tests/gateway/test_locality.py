"""Libraries such as XGBoost and cuML ask where partitions lie, and then train there."""

import dask
import dask.array as da
import distributed
import numpy as np
import pytest

from support import pass_gate

SIZE = 8_000_000


def test_each_persisted_chunk_has_a_worker_however_small_it_is(either):
    chunks = distributed.futures_of(da.from_array(np.arange(8), chunks=2).persist())
    distributed.wait(chunks)
    holders = either.who_has(chunks)
    assert sorted(each for [each] in holders.values()) == sorted([*either.nthreads()] * 2)


def in_dict(partition, labels):
    return dask.delayed({"data": partition, "label": labels})


def in_tuple(partition, labels):
    return dask.delayed((partition, [labels]))


def through_array(partition, labels):
    """Dask fuses the aliases that this makes into a task."""
    array = da.concatenate([da.from_delayed(partition, (SIZE,), float), np.ones(1)])
    return in_dict(array.to_delayed()[0], labels)


@pytest.mark.parametrize("pack", [in_dict, in_tuple, through_array])
def test_a_partition_stays_on_its_worker_when_it_is_packed_with_its_labels(either, gate, pack):
    """The packs are submitted before the partitions exist, and the other worker has no work."""
    busy, idle = either.nthreads()
    size = either.submit(pass_gate, gate.path, SIZE, workers=[busy], pure=False)
    partitions = [either.submit(np.ones, size, workers=[busy], pure=False) for _ in range(2)]
    labels = either.submit(np.ones, 10, workers=[idle], pure=False)
    packs = either.compute([pack(each, labels) for each in partitions])
    gate.await_arrival()
    gate.open()
    distributed.wait(packs)
    assert [list(each) for each in either.who_has(packs).values()] == [[busy]] * 2
