#!/bin/sh
# Runs end-to-end tests against the spperf in $SPPERF_BUILD, which is built with ThreadSanitizer. Any report of the
# sanitizer fails the run, even one from a recorder that its test kills or expects to fail.
set -u
cd "$(dirname "$0")/.." || exit 1

if [ "$(id -u)" -ne 0 ]; then
	exec sudo env -u SUDO_UID -u SUDO_GID -u SUDO_USER "PATH=$PATH" "CI=${CI:-}" "TEST=${TEST:-*}" \
		"SPPERF_BUILD=$SPPERF_BUILD" scripts/run-thread-tests.sh "$@"
fi

reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
export SPPERF_CPUS_PER_THREAD=1
export TSAN_OPTIONS="log_path=$reports/report exitcode=0 report_thread_leaks=0 atexit_sleep_ms=0"

scripts/run-tests.sh "$@"
status=$?
if [ -n "$(ls "$reports")" ]; then
	cat "$reports"/* >&2
	echo "ThreadSanitizer reported:" >&2
	cat "$reports"/* | grep '^SUMMARY' | sort | uniq -c >&2
	status=1
fi
exit "$status"
