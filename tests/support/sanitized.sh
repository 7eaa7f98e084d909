#!/usr/bin/env bash
# Usage: sanitized.sh PROGRAM [ARGUMENTS]
#
# How CTest runs a suite in a build with sanitizers. Tests kill workers and expect some to fail, so
# exit codes do not tell of every report. Each process writes its reports to one folder instead, and
# any report there fails the suite.
set -euo pipefail

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
reports=$(mktemp -d -t cc-reports.XXXXXX)
trap 'rm -rf "$reports"' EXIT

common="log_path='$reports/report':log_exe_name=1:print_suppressions=0"
# GCC 12 guesses the extent of a loaded library's thread-local block from its address, and when the
# guess is wrong the leak check crashes. It still scans those blocks, as the loader's allocations.
export ASAN_OPTIONS="$common:intercept_tls_get_addr=0:verify_asan_link_order=0:${ASAN_OPTIONS:-}"
export LSAN_OPTIONS="suppressions='$here/leak.supp':${LSAN_OPTIONS:-}"
# A worker whose device has failed exits, by design, without joining its threads.
at_exit=report_thread_leaks=0:atexit_sleep_ms=0
export TSAN_OPTIONS="$common:suppressions='$here/thread.supp':$at_exit:${TSAN_OPTIONS:-}"
# Beside ASan, GCC's UBSan sends only its summary to the folder, and by default it has none.
export UBSAN_OPTIONS="$common:print_summary=1:report_error_type=1:${UBSAN_OPTIONS:-}"

# The sanitizers of GCC 12 crash where the kernel randomises more than 28 bits of an address.
# A container may forbid turning that off.
if setarch --addr-no-randomize true 2>/dev/null; then
    set -- setarch --addr-no-randomize "$@"
fi

status=0
"$@" || status=$?

# The files also take mere remarks, such as that an allocation failed.
finding='^SUMMARY: |(ERROR|FATAL): [A-Za-z]+Sanitizer|WARNING: ThreadSanitizer|CHECK failed'
if grep -rqE "$finding" "$reports"; then
    status=1
fi
if ((status != 0)); then
    find "$reports" -type f -exec tail --verbose --lines=+1 {} + >&2
fi
exit "$status"
