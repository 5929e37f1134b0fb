#!/bin/sh
# Usage: test_log_check.sh BOOT_COMMAND...
# Checks that boot.sh fails a guest whose kernel has logged a warning or is tainted, even if all of its tests pass.
set -eu

expect_fault() {
	command=$1
	shift
	if output=$(VM_COMMAND=$command "$@" 2>&1) || ! echo "$output" | grep -q 'all tests passed' ||
		! echo "$output" | grep -q 'the kernel reported a fault'; then
		echo "$output"
		echo "the guest's log was not rejected after: $command" >&2
		exit 1
	fi
}

# A warning at its usual log level is not printed on a quiet console, so boot.sh has to find it in dmesg.
expect_fault 'echo "<4>WARNING: CPU: 0 PID: 1 at kernel/bpf/core.c:1" >/dev/kmsg' "$@"
expect_fault 'echo 512 >/proc/sys/kernel/tainted' "$@"
echo "a warning and a taint each fail a guest"
