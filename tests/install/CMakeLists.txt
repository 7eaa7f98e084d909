# The suites that use the project from outside, as scripts. A bundle leaves out the label
# `checkout`, and a sanitized library loads into no ordinary program.
if(CUDACLUSTER_SANITIZE OR NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()

set(CUDACLUSTER_TEST_PYTHON ${PROJECT_SOURCE_DIR}/.deps/python CACHE PATH
    "The virtual environment for the Python suites, which ./dev test makes")
set(CUDACLUSTER_TEST_OLDEST_DASK ${PROJECT_SOURCE_DIR}/.deps/oldest-dask CACHE PATH
    "The folder with the oldest supported dask and distributed, which ./dev test makes")

set(environment
    TEST_BUILD=${PROJECT_BINARY_DIR}
    TEST_GENERATOR=${CMAKE_GENERATOR}
    TEST_VERSION=${PROJECT_VERSION}
    TEST_UCX_ROOT=${CUDACLUSTER_UCX_ROOT}
    TEST_PYTHON=${CUDACLUSTER_TEST_PYTHON}
    TEST_OLDEST_DASK=${CUDACLUSTER_TEST_OLDEST_DASK}
    TEST_NVCC=$<$<BOOL:${CUDACLUSTER_HAVE_CUDA}>:${CUDAToolkit_NVCC_EXECUTABLE}>)

function(script_test name command)
    separate_arguments(command)
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${command})
    set_tests_properties(${name} PROPERTIES
        SKIP_RETURN_CODE 77 TIMEOUT 900 LABELS checkout ENVIRONMENT "${environment}" ${ARGN})
endfunction()

# CTest starts the costliest first. Two installations at once would write the same manifest.
script_test(install_prefix test_prefix.sh RESOURCE_LOCK manifest)
script_test(install_deb test_deb.sh RESOURCE_LOCK manifest)
script_test(install_bundle test_bundle.sh)
script_test(install_fetch_content test_fetch_content.sh COST 20)
script_test(install_pip test_pip.sh COST 20)

# The tests of Dask's collections are a suite of their own, so that none ends long after the rest.
set(collections graphs kernels test_bench_jobs.py test_checkpoints.py test_dask.py test_p2p.py
                test_rechunks.py test_shuffles.py test_stores.py)
list(JOIN collections " " included)
list(JOIN collections " --ignore " ignored)
script_test(python "test_python.sh --ignore gateway --ignore ${ignored}" COST 45)
script_test(python_collections "test_python.sh ${included}" COST 45)
script_test(python_gateway "test_python.sh gateway" COST 60)
script_test(python_oldest_dask test_oldest_dask.sh COST 15)
