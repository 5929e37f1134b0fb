#!/bin/busybox sh
# shellcheck shell=sh
# A guest's first process: runs the programs listed in /tests, prints the kernel's log and /outbox, and powers off.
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
# Every interrupt is slow under emulation, and the kernel would answer by lowering the sampling rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
uname -srvm

verdict="all tests passed"
[ -s /tests ] || verdict="no tests were given"
if [ -n "${PREEMPTION:-}" ]; then
	# The mode in effect stands in parentheses.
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
# Setting the terminal waits until all output has left it.
stty sane
poweroff -f
