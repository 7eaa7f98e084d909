#!/usr/bin/env bash
# Builds the tutorial's project with the lines for FetchContent in place of its find_package.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

need git
make_repository repository
extract_blocks docs/tutorial.md
extract_blocks docs/building.md
sed -i "s|GIT_REPOSITORY [^ ]*|GIT_REPOSITORY file://$scratch/repository|" fetch.cmake
sed -i 's/^find_package(cudacluster.*/include(fetch.cmake)/' CMakeLists.txt
cmake -B build -G "$TEST_GENERATOR" "-DCUDACLUSTER_UCX_ROOT=$TEST_UCX_ROOT" >/dev/null

use_small_clusters
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) run_tutorial_script with-cmake.sh

ours=build/_deps/cudacluster-build
[[ -x $ours/bin/cudacluster-worker && ! -e $ours/tests && ! -e $ours/examples ]]
grep -qx 'CMAKE_BUILD_TYPE:STRING=' build/CMakeCache.txt
