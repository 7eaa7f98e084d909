#!/usr/bin/env bash
# Installs the Python package from a git URL, and then the wheel that this built, each into an empty
# virtual environment. Both must work once the sources have gone.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

need git
[[ -d $TEST_PYTHON/wheels ]] || skip "./dev test has not made $TEST_PYTHON"

# install_into ENVIRONMENT REQUIREMENT
install_into() {
    "$TEST_PYTHON/bin/python" -m venv --without-pip "$1"
    PIP_NO_CACHE_DIR=off "$TEST_PYTHON/bin/python" -m pip --python "$1/bin/python" install --quiet \
        --no-index --find-links "$TEST_PYTHON/wheels" --cache-dir "$scratch/cache" --no-compile "$2"
}

check_environment() {
    local PATH=$scratch/$1/bin:$PATH scheduler
    [[ $(cudacluster --version) == "cudacluster $TEST_VERSION" ]]
    python -c "
import importlib.metadata, importlib.resources
from cudacluster import Client
assert importlib.metadata.version('cudacluster') == '$TEST_VERSION'
assert importlib.resources.files('cudacluster').joinpath('py.typed').is_file()
backends = importlib.metadata.entry_points(group='distributed.comm.backends')
assert backends.names == {'cudacluster', 'cudacluster+tls'}
with Client(n_workers=1) as client:
    assert client.submit(lambda x: x * x, 7).result() == 49"

    [[ $(cudacluster-python-scheduler --print-config) == *'"serves_distributed": true'* ]]
    cudacluster-scheduler --n-workers 1 --scheduler-file cluster.json &
    scheduler=$!
    cudacluster-python-worker --n-workers 1 --scheduler-file cluster.json &
    cudacluster wait --workers 2 --scheduler-file cluster.json
    python -c "
from cudacluster import Client
with Client(scheduler_file='cluster.json') as client:
    assert client.submit(sum, [1, 2]).result() == 3"
    cudacluster shutdown --scheduler-file cluster.json
    wait "$scheduler"
    wait $!
}

make_repository repository
# Without optimisation it compiles in half the time. pip keeps the wheel of a named commit.
SKBUILD_CMAKE_BUILD_TYPE=None CMAKE_ARGS="-DCUDACLUSTER_UCX_ROOT=$TEST_UCX_ROOT" \
    install_into from-git "git+file://$scratch/repository@$(git -C repository rev-parse HEAD)"
rm -rf repository
wheel=$(find cache -name '*.whl')
[[ ${wheel##*/} == "cudacluster-$TEST_VERSION-cp311-abi3-linux_$(uname -m).whl" ]]
install_into from-wheel "$wheel"

use_small_clusters
export CUDACLUSTER_DEVICE=host
check_environment from-git
rm -rf from-git
check_environment from-wheel
