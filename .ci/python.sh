# Part of ./dev: the virtual environment in which the Python package is checked and tested.
# shellcheck shell=bash disable=SC2154

python_environment=$deps/python # tests/install looks for it here.
python_packages=(cloudpickle cryptography tblib 'dask[array,dataframe,distributed]==2026.11.0'
    scipy zarr xarray netCDF4 scikit-learn joblib xgboost-cpu lightgbm optuna optuna-integration
    dask-ml dask-jobqueue ml_dtypes pytest 'mypy~=2.5.0' 'import-linter~=2.18' pip)
# `pip install` of the project fetches these wheels. They are kept so that its test needs no network.
python_wheels=(scikit-build-core cloudpickle cryptography tblib)
# On PYTHONPATH, this folder puts the oldest Dask that the gateway supports before the newest.
oldest_dask=$deps/oldest-dask # tests/install looks for it here.
oldest_dask_packages=(dask==2025.4.0 distributed==2025.4.0 urllib3)

have_python() {
    python3 -c "import sys; sys.exit(sys.version_info < (${1/./, }))" 2>/dev/null
}

have_python_header() {
    python3 -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/" + sys.argv[1]))' "$1" 2>/dev/null
}

# Only the Python package needs the headers, so a build goes on without them.
offer_python_headers() {
    if [[ $(package_source) == apt ]] && have_python 3.11 && ! have_python_header Python.h; then
        apt_install python3-dev || true
    fi
}

environment_pip() {
    PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 \
        python3 -m pip --python "$python_environment/bin/python" --quiet "$@" >&2
}

require_python_environment() {
    local requested="${python_packages[*]}, ${python_wheels[*]}"
    [[ $(cat "$python_environment/requested" 2>/dev/null) != "$requested" ]] || return 0
    require "have_python 3.11 python3" "have_python_module pip python3-pip"
    say "installing from PyPI into $python_environment: ${python_packages[*]}"
    "${DEV_PYTHON:-python3}" -m venv --clear --without-pip "$python_environment" &&
        environment_pip install --no-compile "${python_packages[@]}" &&
        environment_pip download --dest "$python_environment/wheels" "${python_wheels[@]}" &&
        echo "$requested" >"$python_environment/requested"
}

require_oldest_dask() {
    local requested="${oldest_dask_packages[*]}"
    [[ $(cat "$oldest_dask/requested" 2>/dev/null) != "$requested" ]] || return 0
    say "installing from PyPI into $oldest_dask: $requested"
    rm -rf "$oldest_dask"
    environment_pip install --no-compile --no-deps --target "$oldest_dask" "${oldest_dask_packages[@]}" &&
        echo "$requested" >"$oldest_dask/requested"
}

# Where nothing may be installed, the suites that lack something are skipped.
require_test_environment() {
    [[ $(package_source) != none ]] || { have_python 3.11 && [[ ${DEV_PACKAGES:-} != none ]]; } ||
        return 0
    if [[ $(package_source) == apt ]]; then
        require "have git git" "have dpkg-shlibdeps dpkg-dev" "have file file" \
            "have groff groff-base" "have patchelf patchelf"
    fi
    require_python_environment
    require "have_python_header Python.h python3-dev"
    require_oldest_dask
}
