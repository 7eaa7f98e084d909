#!/usr/bin/env bash
# Makes a bundle without tests from this build, moves it, and runs its programs.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
need patchelf strip

root=$source_dir build=$TEST_BUILD bundle=$scratch/first
source "$source_dir/.ci/bundle.sh"
start_bundle
fill_bundle false
mv first moved
[[ ! -e moved/tests ]]
use_small_clusters
export CUDACLUSTER_DEVICE=host

expect_text "$(moved/examples/hello)" "7 squared is 49"

# Between them, these cases need every file that the benchmark loads or starts.
for run in "startup --size 2" "tasks --size 300" "transfer --size 3 --bytes 300000" \
    "scale --size 5000"; do
    read -ra words <<<"$run"
    expect_text "$(moved/bin/cudacluster-bench "${words[@]}" --device host --repeats 1)" \
        "${words[0]} on host"
done

if [[ -x $TEST_PYTHON/bin/python ]]; then
    CUDACLUSTER_PREFIX=$scratch/moved PYTHONPATH=$source_dir/python "$TEST_PYTHON/bin/python" -c "
from cudacluster import Client
with Client(n_workers=1) as client:
    assert client.submit(abs, -7).result() == 7"
fi
