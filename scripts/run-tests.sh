#!/bin/sh
# Usage: run-tests.sh [--privileged] PROGRAM...
# Runs cmocka programs from the project's root, one after another, and names those that failed.
# With --privileged they run as root, through sudo where needed.
set -u
cd "$(dirname "$0")/.." || exit 1

if [ "$1" = --privileged ]; then
	shift
	if [ "$(id -u)" -ne 0 ]; then
		# sudo clears the environment, so the variables that choose a runtime are passed on too.
		set -- "$0" "$@"
		for name in $(env | sed -n 's/^\(SPPERF_TEST_[A-Z]*\)=.*/\1/p'); do
			set -- "$name=$(printenv "$name")" "$@"
		done
		exec sudo env -u SUDO_UID -u SUDO_GID -u SUDO_USER "PATH=$PATH" "CI=${CI:-}" "TEST=${TEST:-*}" "TIME_LIMIT=${TIME_LIMIT:-}" \
			"SPPERF_BUILD=$SPPERF_BUILD" "$@"
	fi
fi

# The tests read the output of other programs, which must not be translated.
export LC_ALL=C.UTF-8
unset LANGUAGE

failed=
for program in "$@"; do
	started=$(date +%s)
	timeout --kill-after=10 "${TIME_LIMIT:-300}" "$program" </dev/null || failed="$failed $program"
	echo "$program: $(($(date +%s) - started)) s"
done
if [ -n "$failed" ]; then
	echo "Failed:$failed" >&2
	exit 1
fi
