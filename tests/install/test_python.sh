#!/usr/bin/env bash
# Runs python/tests on the package's sources and this build. Arguments go to pytest, in that folder.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

[[ -x $TEST_PYTHON/bin/pytest ]] || skip "./dev test has not made $TEST_PYTHON"
cd "$source_dir/python/tests"
CUDACLUSTER_PREFIX=$TEST_BUILD PYTHONPATH=$source_dir/python \
    "$TEST_PYTHON/bin/python" -m pytest --quiet --basetemp "$scratch/t" "$@"
