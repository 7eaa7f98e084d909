# Part of ./dev: the `lint` command. It runs every linter, and fails if any did.
# shellcheck shell=bash disable=SC2154

# Releases of LLVM disagree on layout and on checks. Debian 12, Ubuntu 24.04 and conda-forge all
# have this release.
llvm_version=14
ruff_version=0.17

llvm_tool() {
    if have "$1-$llvm_version"; then
        echo "$1-$llvm_version"
    elif [[ $("$1" --version 2>/dev/null) == *"version $llvm_version."* ]]; then
        echo "$1"
    else
        return 1
    fi
}

have_llvm_tool() {
    llvm_tool "$1" >/dev/null
}

# In conda the linters get their own environment, as this LLVM needs older libraries than ours do.
require_lint_tools() {
    local needs=("have shellcheck shellcheck"
        "have_llvm_tool clang-format clang-format-$llvm_version"
        "have_llvm_tool clang-tidy clang-tidy-$llvm_version")
    if [[ -n $(missing_packages "${needs[@]}") && $(package_source) == conda ]]; then
        conda_create "$deps/lint" "clang-tools=$llvm_version" "clang=$llvm_version" shellcheck
        PATH=$deps/lint/bin:$PATH
    fi
    require "${needs[@]}"
}

project_files() {
    find . \( -path './build*' -o -path ./.git -o -path ./.deps \) -prune -o -type f -printf '%P\n'
}

# Files that this configuration leaves out, such as the CUDA back end's, cannot be parsed.
compiled_files() {
    local file
    for file; do
        if grep -qF "\"file\": \"$root/$file\"" "$build/compile_commands.json"; then
            echo "$file"
        fi
    done
}

lint_format() {
    "$(llvm_tool clang-format)" --dry-run --Werror "$@"
}

# Several files in each process, and huge pages for its heap, avoid most of its page faults.
lint_tidy() {
    compiled_files "$@" |
        GLIBC_TUNABLES=glibc.malloc.hugetlb=1 xargs -r -d '\n' -n 8 -P "$(nproc)" \
            "$(llvm_tool clang-tidy)" -p "$build" --quiet 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint_shell() {
    shellcheck --external-sources --source-path=SCRIPTDIR "$@"
}

lint_python() {
    local ruff=$deps/ruff-$ruff_version
    pip_unpack "$ruff" "ruff~=$ruff_version.0" &&
        "$ruff/bin/ruff" check --no-cache "$@" &&
        "$ruff/bin/ruff" format --no-cache --diff "$@"
}

# The package is checked as a whole, whichever of its files are named.
lint_types() {
    require_python_environment && "$python_environment/bin/python" -m mypy
}

# The order of the package's parts is in pyproject.toml.
lint_imports() {
    require_python_environment &&
        PYTHONPATH=python "$python_environment/bin/lint-imports" --no-cache --no-logo
}

# The check reads calls from the object files, so it builds the product first.
lint_layers() {
    local modules
    mapfile -t modules < <(grep -o 'cc_python_[a-z]*' "$build/compile_commands.json" | sort -u)
    cmake --build "$build" --parallel "$(nproc)" \
        --target cudacluster cudacluster_cli cudacluster-scheduler "${modules[@]}" >&2 &&
        require_python_environment && "$python_environment/bin/python" .ci/layers.py "$build"
}

command_lint() {
    local files selected linters linter failed=()
    local -A patterns=(
        [format]='\.(c|h|cu|cuh)$' [tidy]='\.c$' [python]='\.pyi?$'
        [types]='^python/cudacluster/.*\.pyi?$' [imports]='^python/cudacluster/.*\.py$'
        [layers]='^(common|config|worker|scheduler|client|python)/.*\.[ch]$|^python/cudacluster/'
        [shell]='\.(sh|sbatch)$|^dev$|^\.ci/run')
    read -ra linters <<<"${DEV_LINTERS:-format shell python types imports layers tidy}"
    for linter in "${linters[@]}"; do
        [[ -n ${patterns[$linter]:-} ]] || misuse "DEV_LINTERS names '$linter', which is no linter"
    done
    configure
    require_lint_tools
    if (($# > 0)); then
        files=$(realpath -e --relative-to="$root" "$@")
    fi
    cd "$root" || exit
    files=${files:-$(project_files)}
    for linter in "${linters[@]}"; do
        mapfile -t selected < <(grep -E "${patterns[$linter]}" <<<"$files")
        if ((${#selected[@]} > 0)); then
            say "lint: $linter, ${#selected[@]} files"
            "lint_$linter" "${selected[@]}" || failed+=("$linter")
        fi
    done
    ((${#failed[@]} == 0)) || fail "lint failed: ${failed[*]}"
}
