/* The input is an ELF file. It goes through every reader in binary/ that a target's mapped file goes through. */
#include <sys/mman.h>

#include "binary/dwarf/debug_frame.h"
#include "binary/elf/eh_frame.h"
#include "binary/elf/go_table.h"
#include "binary/elf/interpreter.h"
#include "binary/elf/probe_hazards.h"
#include "binary/elf/stubs.h"
#include "binary/elf/unwind_ranges.h"
#include "binary/elf/usdt.h"
#include "binary/function_list.h"
#include "tests/fuzz/symbolizing.h"

/* Opens the input as spperf opens a target's file. NULL if it is refused. */
static struct binary *open_mapped(const uint8_t *bytes, size_t size_bytes)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	FUZZ_CHECK(write(fd, bytes, size_bytes) == (ssize_t)size_bytes);
	struct binary *binary = NULL;
	error_free(binary_open(fd, &binary));
	return binary;
}

static void check_segments(const struct binary *binary, ARRAY(const uint64_t) addresses)
{
	struct cursor file = binary_bytes(binary);
	uint64_t found;
	binary_mapping_address(binary, 0, UINT64_MAX, &found);
	binary_mapping_address(binary, file.left / 2, 4096, &found);
	FOR_EACH(address, addresses) {
		size_t size_bytes;
		const uint8_t *code = binary_bytes_at(binary, *address, &size_bytes);
		FUZZ_CHECK(binary_file_offset(binary, *address, &found) == (code != NULL));
		FUZZ_CHECK(!code || (code == file.at + found && size_bytes && found + size_bytes <= file.left));
	}
}

static void check_functions(struct binary *binary)
{
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO_FUNCTION_LIST struct function_list list;
	function_list_init(&list, binary);
	function_list_complete(&list, search,
	                       &(struct located_binary){ .binary = binary, .path = "/nonexistent/input" });
	for (size_t i = 0; i < MIN(arrlenu(list.all), 8); i++) {
		FUZZ_CHECK(function_list_symbol(&list, list.all[i].name));
		jump_destination(binary, &list.all[i]);
	}
	static const char *const names[] = { "outer", "shop::pay(int)", "shop::weigh" };
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		AUTO_ARRAY(struct function_symbol) found = function_list_find(&list, names[i]);
		FOR_EACH(function, found)
			FUZZ_CHECK(function->name[0]);
	}
}

static void check_unwind_data(struct binary *binary, ARRAY(const uint64_t) addresses)
{
	struct unwind_ranges *ranges = unwind_ranges_create(binary);
	struct go_table *go = go_table_open(binary);
	FOR_EACH(address, addresses) {
		FUZZ_CHECK(unwind_ranges_find_before(ranges, *address).start <= *address);
		struct go_frame frame;
		FUZZ_CHECK(!go || !go_table_frame(go, *address, &frame) || frame.name[0]);
	}
	go_table_free(go);
	unwind_ranges_free(ranges);
	eh_frame_free(eh_frame_open(binary));
	dwarf_view_free(dwarf_view_of_frames(binary));
}

static void check_probe_data(const struct binary *binary)
{
	struct cursor file = binary_bytes(binary);
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(binary);
	FOR_EACH(probe, probes) {
		/* The kernel writes at both offsets. The first must hold a no-op or a breakpoint. */
		FUZZ_CHECK(probe->file_offset < file.left && probe->semaphore_file_offset < file.left);
		FUZZ_CHECK(memchr("\x90\xcc\x0f\x1f\xa0", file.at[probe->file_offset], 5));
	}
	free(binary_interpreter(binary));
	if (!binary_is_native(binary))
		return;
	classify_text_mover(binary);
	FUZZ_CHECK(!is_single_process_program(binary) || !is_shared_library(binary));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	/* The readers get a copy on the heap, because AddressSanitizer does not know where a mapped file ends. */
	AUTO(binary_free) struct binary *mapped = open_mapped(bytes, size_bytes);
	AUTO(binary_free) struct binary *binary = NULL;
	error_free(binary_from_bytes(bytes, size_bytes, &binary));
	FUZZ_CHECK(!mapped == !binary);
	if (!binary)
		return 0;
	FUZZ_CHECK(binary_is_intact(mapped) && strcmp(binary_build_id(mapped), binary_build_id(binary)) == 0);

	AUTO_ARRAY(uint64_t) addresses = pick_code_addresses(binary);
	check_segments(binary, addresses);
	check_functions(binary);
	check_unwind_data(binary, addresses);
	check_probe_data(binary);
	/* The vDSO's name turns on one more step, which only a file without a full symbol table takes. */
	check_symbolizing(binary, "[vdso]", addresses);
	return 0;
}
