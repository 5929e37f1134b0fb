#!/bin/sh
# Usage: boot.sh GUEST MACHINE KERNEL PREEMPTION BUSYBOX_ROOT LIBRARY_ROOT BUILD PROGRAM...
# Boots an emulated machine whose only disk is a RAM disk. It holds the programs, which are paths under BUILD, and
# sqlite3 and the libraries from LIBRARY_ROOT. The programs named test_* are run in order, and then $VM_COMMAND. The
# console goes to BUILD/GUEST.log, and what the tests leave in /outbox to the folder BUILD/GUEST.outbox.
set -eu
export LC_ALL=C
guest=$1
machine=$2
kernel=$3
preemption=$4
busybox_root=$5
library_root=$6
build=$7
shift 7
here=$(dirname "$0")

disk=$(mktemp -d)
trap 'rm -rf "$disk" "$disk.cpio"' EXIT
chmod 755 "$disk"

add_libraries() {
	for name in $(readelf -dlW "$@" | sed -n 's/.*\(Shared library: \[\|interpreter: \)\(.*\)\]/\2/p' | sort -u); do
		case $name in
		/*) path=$name ;;
		*) path=/usr/lib/$triplet/$name ;;
		esac
		[ -e "$disk$path" ] || (add_installed "$path")
	done
}

add_installed() {
	install -D "$library_root$1" "$disk$1"
	add_libraries "$disk$1"
}

x86="qemu-system-x86_64 -M q35 -cpu max"
# The first arm64 machine signs return addresses. Only the second counts instructions, and only on one CPU.
arm64="qemu-system-aarch64 -M virt,gic-version=3"
case $machine in
x86-64) triplet=x86_64-linux-gnu console=ttyS0 qemu="$x86 -smp 2" ;;
x86-64-large) triplet=x86_64-linux-gnu console=ttyS0 qemu="$x86 -smp 16" ;;
arm64) triplet=aarch64-linux-gnu console=ttyAMA0 qemu="$arm64 -cpu max,pauth-impdef=on,sve=off -smp 2" ;;
arm64-counting) triplet=aarch64-linux-gnu console=ttyAMA0 qemu="$arm64 -cpu cortex-a57 -smp 1 -icount shift=1" ;;
esac

install -D "$busybox_root/usr/bin/busybox" "$disk/bin/busybox"
install "$here/init.sh" "$disk/init"
install -D -m 644 "$here/../workloads/queries.sql" "$disk/build/workloads/queries.sql"
cp -r "$kernel/modules" "$disk"
add_installed /usr/bin/sqlite3
# The C library opens this one by name, to end a thread.
add_installed "/usr/lib/$triplet/libgcc_s.so.1"
for program in "$@"; do
	install -D "$build/$program" "$disk/build/$program"
	case $program in */test_*) echo "/build/$program" >>"$disk/tests" ;; esac
done
(cd "$disk/build" && add_libraries "$@")
if [ -n "${VM_COMMAND:-}" ]; then
	printf '#!/bin/sh\nPATH=/build:$%s\n%s\n' PATH "$VM_COMMAND" >"$disk/command"
	chmod +x "$disk/command"
	echo /command >>"$disk/tests"
fi
(cd "$disk" && find . | cpio --quiet -o -H newc -R 0:0) >"$disk.cpio"

options="console=$console quiet panic=-1 oops=panic softlockup_panic=1 no_timer_check mitigations=off cryptomgr.notests"
[ "$preemption" = default ] || options="$options preempt=$preemption PREEMPTION=$preemption"
log=$build/$guest.log
# With a thread for each CPU, QEMU 7.2 can keep a stale translation of code that the kernel patches, as it does for each
# tracepoint, and the guest hangs.
# shellcheck disable=SC2086 # $qemu is a list of words.
timeout --foreground "${VM_TIMEOUT:-1200}" $qemu -accel tcg,thread=single -m 2G -nodefaults -nic none -display none \
	-no-reboot -serial "file:$log" -kernel "$kernel/kernel" -initrd "$disk.cpio" \
	-append "$options TEST=\"${TEST:-*}\"" </dev/null || echo "$guest: the emulator failed, or ran out of time" >&2

sed -i 's/\r$//' "$log"
sed -e '/^outbox: /d' -e '/^dmesg: /d' -e "s/^/$guest: /" "$log"
faults='Oops|\bBUG\b|WARNING:|Call [Tt]race:|Kernel panic|soft lockup|hard LOCKUP|detected stall|blocked for more than'
if grep -E -m 5 -A 30 "^(dmesg: |\[ *[0-9.]+\] ).*($faults)|^tainted: [^0]" "$log" >&2; then
	echo "$guest: the kernel reported a fault; $log has all of its log" >&2
	exit 1
fi
grep -qx 'all tests passed' "$log"
rm -rf "$build/$guest.outbox"
mkdir "$build/$guest.outbox"
sed -n 's/^outbox: //p' "$log" | base64 -d | tar -xz -C "$build/$guest.outbox"
