#!/usr/bin/env bash
# Runs a quick selection of python/tests with the oldest dask and distributed that the gateway
# supports. Arguments go to pytest, in place of the selection.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

[[ -x $TEST_PYTHON/bin/pytest ]] || skip "./dev test has not made $TEST_PYTHON"
[[ -f $TEST_OLDEST_DASK/requested ]] || skip "./dev test has not made $TEST_OLDEST_DASK"
export CUDACLUSTER_PREFIX=$TEST_BUILD PYTHONPATH=$source_dir/python:$TEST_OLDEST_DASK

"$TEST_PYTHON/bin/python" -c "
import distributed
from cudacluster.gateway import versions
assert tuple(map(int, distributed.__version__.split('.'))) == versions.OLDEST"

cd "$source_dir/python/tests/gateway"
selection=(test_stock_tasks.py test_worker_tasks.py
    test_stock_data.py::test_a_lazy_dataset_on_native_futures_is_computed_by_the_stock_client
    test_hosting.py::test_a_cluster_manager_adapts_its_workers_to_the_tasks
    ../test_stores.py::test_appends_of_rows_run_where_no_lost_worker_repeats_them
    test_access.py::test_no_other_port_is_open)
"$TEST_PYTHON/bin/python" -m pytest --quiet --basetemp "$scratch/t" "${@:-${selection[@]}}"
