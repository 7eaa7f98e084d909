# What the scripts of this folder share. Each works in a scratch folder outside the checkout, and
# learns of the build from the TEST_* variables that CMakeLists.txt sets.
# shellcheck shell=bash
set -euo pipefail
shopt -s inherit_errexit

source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(mktemp -d /tmp/cc-test-XXXXXX) # short, for the sockets below it

clean_up() {
    local job
    for job in $(jobs -p); do
        kill "$job" 2>/dev/null || true
    done
    rm -rf "$scratch"
}

trap clean_up EXIT
trap 'echo "failed at ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
cd "$scratch"

unset XDG_CONFIG_HOME XDG_RUNTIME_DIR CUDACLUSTER_PREFIX PYTHONPATH
export HOME=$scratch TMPDIR=$scratch

# Without cached bytecode, each Python worker would spend seconds on compiling Dask and pandas.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=$TEST_BUILD/pycache

fail() { echo "failed: $*" >&2 && exit 1; }
skip() { echo "skipped: $*" && exit 77; }

need() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "this needs $program"
    done
}

# expect_text TEXT PART
expect_text() {
    [[ $1 == *"$2"* ]] || fail "'$2' is not in '${1:0:2000}'"
}

# No test takes the default ports, or a worker for each core.
use_small_clusters() {
    export CUDACLUSTER_N_WORKERS=2 CUDACLUSTER_SCHEDULER_PORT=0 CUDACLUSTER_DASHBOARD=false
}

# make_repository FOLDER: commits the sources as they lie, so the checkout need be no repository.
make_repository() {
    local git=(git -C "$1" -c user.name=test -c user.email=test@example.com)
    mkdir "$1"
    tar -C "$source_dir" --exclude='./build*' --exclude=./.git --exclude=./.deps \
        --exclude=./.cache --exclude-caches -c . | tar -C "$1" -x --no-same-owner
    "${git[@]}" init --quiet --initial-branch=main
    "${git[@]}" add --all
    "${git[@]}" commit --quiet --message Sources
}

# extract_blocks PAGE: writes each code block that has a name after its language to that file.
extract_blocks() {
    awk '/^```/ { file = $2; next } file != "" { print > file }' "$source_dir/$1"
}

# Runs one of the tutorial's scripts, which must print the page's result as a line of its own. It
# gets a process group, so that a failure leaves none of its programs behind.
run_tutorial_script() {
    local status=0
    timeout 600 bash -euo pipefail "$1" >"$1.log" 2>&1 &
    wait $! || status=$?
    kill -- "-$!" 2>/dev/null || true
    if ((status != 0)) || ! grep -qxF "$(<output.txt)" "$1.log"; then
        fail "$1 ended with $status, and printed: $(<"$1.log")"
    fi
}
