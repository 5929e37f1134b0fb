#!/bin/sh
# Usage: boot.sh GUEST MACHINE KERNEL PREEMPTION BUSYBOX_ROOT LIBRARY_ROOT BUILD PROGRAM...
# Boots an emulated machine whose only disk is a RAM disk. The disk holds each PROGRAM, which is a path under BUILD, and
# sqlite3, Python and the shared libraries from LIBRARY_ROOT. The guest runs the programs named test_* in order, and
# then $VM_COMMAND. Its console output is saved as BUILD/GUEST.log. Files that the tests leave in /outbox are copied to
# the directory BUILD/GUEST.outbox.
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

# Python starts with only these few files of its library. It finds the library's directory by os.py.
add_python() {
	add_installed /usr/bin/python3
	library=/usr/lib/$(readlink "$library_root/usr/bin/python3")
	for module in os encodings/__init__ encodings/aliases encodings/utf_8; do
		install -D -m 644 "$library_root$library/$module.py" "$disk$library/$module.py"
	done
	mkdir "$disk$library/lib-dynload"
}

# With ERMS, the kernel copies and clears memory with instructions that QEMU emulates one byte at a time.
x86="qemu-system-x86_64 -M q35 -cpu max,-erms"
# The machine "arm64" signs return addresses. Only "arm64-counting" counts instructions, which limits it to one CPU.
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
# The C library loads libgcc_s with dlopen() to end a thread, so no program lists it as a dependency.
add_installed "/usr/lib/$triplet/libgcc_s.so.1"
for program in "$@"; do
	install -D "$build/$program" "$disk/build/$program"
	case $program in */test_*) echo "/build/$program" >>"$disk/tests" ;; esac
	case $program in */test_python_stacks) add_python ;; esac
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
# QEMU runs with thread=single. With a thread for each CPU, QEMU 7.2 can keep a stale translation of code that the
# kernel has patched, and the guest then hangs. The kernel patches code whenever a tracepoint is enabled.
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
