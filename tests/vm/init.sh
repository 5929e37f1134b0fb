#!/bin/busybox sh
# shellcheck shell=sh
# The init process of a guest. It runs the programs listed in /tests, prints the kernel's log and an archive of /outbox
# to the console, and powers off.
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin SPPERF_BUILD=/build SPPERF_EMULATED=1 CI=true HOME=/tmp

mkdir -p /proc /sys /dev /tmp /outbox
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t securityfs securityfs /sys/kernel/security
mount -t debugfs debugfs /sys/kernel/debug
# Every interrupt is slow under emulation, and the kernel would react by lowering the sampling rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
uname -srvm

verdict="all tests passed"
[ -s /tests ] || verdict="no tests were given"
if [ -n "${PREEMPTION:-}" ]; then
	# The kernel shows the active preemption mode in parentheses.
	echo "preemption: $(cat /sys/kernel/debug/sched/preempt)"
	grep -qF "($PREEMPTION)" /sys/kernel/debug/sched/preempt || verdict="preemption is not $PREEMPTION"
fi
while read -r program; do
	started=$(date +%s)
	"$program" </dev/null || verdict="$program failed"
	echo "$program: $(($(date +%s) - started)) s"
done </tests

dmesg -n 1
dmesg | sed 's/^/dmesg: /'
echo "tainted: $(cat /proc/sys/kernel/tainted)"
tar -cz -C /outbox . | base64 | sed 's/^/outbox: /'
echo "$verdict"
# stty waits until the console has sent all of its output, which powering off would otherwise discard.
stty sane
poweroff -f
