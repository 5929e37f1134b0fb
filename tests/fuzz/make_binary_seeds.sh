#!/bin/sh
# Rebuilds the seeds of fuzz_elf.c and fuzz_split_dwarf.c from tests/workloads/symbols/seed.c, on x86-64.
# Other files in their corpus directories are inputs that once failed, and are left alone.
set -eu
corpus=$(cd "$(dirname "$0")/corpus" && pwd)
elf=$corpus/elf split=$corpus/split_dwarf
mkdir -p "$elf" "$split"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cp "$corpus/../../workloads/symbols/seed.c" "$corpus/go_table/go_1_20" "$scratch"
cd "$scratch"

# The flags keep this machine's paths out of the seeds, and the padding between their segments small.
compile() {
	driver=$1
	shift
	case "$*" in
	*-fuse-ld=gold*) ;;
	*) set -- -Wl,-z,noseparate-code "$@" ;;
	esac
	"$driver" -O2 -fPIC -fno-ident -gno-record-gcc-switches -ffile-prefix-map="$scratch=." -nostdlib -w \
		-Wl,-z,norelro,-z,max-page-size=16,-z,common-page-size=16,--build-id=0x5eed0001 "$@"
}

compile gcc -g -shared seed.c -o "$elf/library_with_dwarf"
compile gcc -gdwarf-4 -xc++ -fno-exceptions -shared seed.c -o "$elf/cpp_with_dwarf_4"
compile gcc -s -fexceptions -shared seed.c -o "$elf/exceptions"
compile gcc -g -flto -shared -frandom-seed=0 seed.c -o "$elf/link_time_optimization"
compile gcc -g -static -DDEFINE_IMPORTS -fno-asynchronous-unwind-tables -gz seed.c -o "$elf/static_with_debug_frame"
echo 'void mmap(void) {} void mprotect(void) {} void complain(void) {}' | compile gcc -shared -xc - -o libseed.so
compile gcc -s -pie -fno-plt -Wl,--no-eh-frame-hdr,--dynamic-linker=/ld.so seed.c libseed.so -o "$elf/stripped_program"
compile gcc -s -shared -fuse-ld=gold -fno-semantic-interposition seed.c -o "$elf/gold"
compile clang -g -shared -fuse-ld=lld --target=aarch64-linux-gnu -mbranch-protection=standard seed.c -o "$elf/arm64"
compile clang -s -shared -fuse-ld=lld --target=i386-linux-gnu -DDEFINE_IMPORTS seed.c -o "$elf/32_bit"
for hash in gnu sysv; do
	compile gcc -shared -Wl,--hash-style=$hash,-e,outer seed.c -o full
	llvm-objcopy --strip-sections full "$elf/no_sections_${hash}_hash"
done

objcopy --only-keep-debug full seed.debug
objcopy -S --keep-symbol=hidden seed.debug mini
xz -0 --check=none mini
objcopy -S --add-section .gnu_debugdata=mini.xz --add-gnu-debuglink=seed.debug full "$elf/minidebuginfo"

cp "$elf/library_with_dwarf" one
cp one two
dwz -m shared -r one two
cp one "$elf/dwz"

# A real Go program has a megabyte. This has only a function table, and the moduledata that points to the table.
cat >go.s <<END
	.globl _start
_start:	.fill 64, 1, 0x90
	.section .gopclntab, "a"
table:	.incbin "go_1_20"
	.section .noptrdata, "aw"
	.quad 0, table, table + $(od -An -j32 -N8 -td8 go_1_20)
	.fill 20, 8, 0
	.quad _start
	.fill 17, 8, 0
	.quad table
END
compile gcc -s -static go.s -o "$elf/go"

# join_halves SPLIT_FILE SEED: adds the split file's DWARF sections to the program, which has the skeleton unit.
join_halves() {
	objcopy -R '.note*' -R '.eh_frame*' -R '.debug_gnu_pub*' -R .debug_aranges program "$split/$2"
	for section in $(readelf -SW "$1" | grep -oE '\.debug_(info|abbrev|str|str_offsets|rnglists|cu_index)(\.dwo)? '); do
		llvm-objcopy --dump-section "$section=section" "$1" unused
		objcopy --add-section "$section=section" "$split/$2"
	done
}

for compiler in gcc clang; do
	for version in 4 5; do
		compile $compiler -gdwarf-$version -gsplit-dwarf -ffunction-sections -c seed.c -o seed.o
		compile gcc -shared seed.o -o program
		join_halves seed.dwo ${compiler}_${version}_object
		# llvm-dwp 14 cannot pack gcc's DWARF 5.
		[ $compiler$version != gcc5 ] || continue
		llvm-dwp seed.dwo -o seed.dwp
		join_halves seed.dwp ${compiler}_${version}_package
	done
done
compile clang -gdwarf-4 -gsplit-dwarf -fdebug-ranges-base-address -ffunction-sections -c seed.c -o seed.o
compile gcc -shared seed.o -o program
join_halves seed.dwo base_address_entries
# The fuzzer also stores its input as seed.dwo, so this seed serves as its own shared file of dwz.
printf 'seed.dwo\000\136\355\000\001' >altlink
objcopy --update-section .gnu_debugaltlink=altlink one "$split/dwz"
objcopy --compress-debug-sections=zstd "$split/clang_5_package" "$split/zstd"
objcopy --compress-debug-sections=zlib-gnu "$split/gcc_5_object" "$split/zdebug"
chmod a-x "$elf"/* "$split"/*
