/*
 * The input is one ELF file with both halves of split DWARF: the skeleton units in .debug_info, and the split units in
 * .debug_info.dwo, with or without a package's index. It serves as the program, as its .dwp file and as its .dwo file.
 */
#include <fcntl.h>

#include "binary/dwarf/dwarf_view.h"
#include "tests/fuzz/symbolizing.h"

/* The seeds' skeleton units name seed.dwo, and the package of a program that is called seed is seed.dwp. */
static struct {
	char directory[sizeof("/tmp/spperf-fuzz-XXXXXX")];
	char *program, *object, *package;
	int fd;
} scratch = { .directory = "/tmp/spperf-fuzz-XXXXXX" };

static void remove_scratch_files(void)
{
	unlink(scratch.object);
	unlink(scratch.package);
	rmdir(scratch.directory);
}

static void create_scratch_files(void)
{
	FUZZ_CHECK(mkdtemp(scratch.directory));
	scratch.program = format_string("%s/seed", scratch.directory);
	scratch.object = format_string("%s.dwo", scratch.program);
	scratch.package = format_string("%s.dwp", scratch.program);
	atexit(remove_scratch_files);
	scratch.fd = open(scratch.object, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	FUZZ_CHECK(scratch.fd >= 0 && link(scratch.object, scratch.package) == 0);
}

/* Reads both ends of each section in a copy on the heap, since AddressSanitizer does not check the mapped files. */
static void check_section_bounds(struct binary *binary, enum dwarf_purpose purpose)
{
	AUTO(dwarf_view_free) struct dwarf_view *view = dwarf_view_open(binary, purpose);
	for (int i = 0; view && i < SECTION_COUNT; i++) {
		struct cursor section = dwarf_view_section(view, i);
		mapped_bytes_read(section.at, section.left);
	}
	if (view)
		dwarf_view_reset(view);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	AUTO(binary_free) struct binary *binary = NULL;
	error_free(binary_from_bytes(bytes, size_bytes, &binary));
	if (!binary)
		return 0;
	if (!scratch.program)
		create_scratch_files();
	FUZZ_CHECK(pwrite(scratch.fd, bytes, size_bytes, 0) == (ssize_t)size_bytes);
	FUZZ_CHECK(ftruncate(scratch.fd, (off_t)size_bytes) == 0);

	check_section_bounds(binary, DWARF_FOR_NAMES);
	check_section_bounds(binary, DWARF_FOR_SPLIT_UNITS);
	AUTO_ARRAY(uint64_t) addresses = pick_code_addresses(binary);
	check_symbolizing(binary, scratch.program, addresses);
	return 0;
}
