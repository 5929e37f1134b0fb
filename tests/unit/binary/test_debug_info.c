/* Compares our lines and inlined calls with llvm-symbolizer's, at every byte of a few functions. */
#include <inttypes.h>

#include "base/text.h"
#include "tests/support/binaries.h"

#define SOURCES "-O2 $S/chain.c $S/library.c"

/* Prints frames as `llvm-symbolizer --output-style=GNU` does, but without the files' directories. */
static void print_frames(FILE *out, struct source_chain chain)
{
	for (size_t i = chain.count; i--;)
		fprintf(out, "%s\n%s:%u\n", chain.frames[i].function, path_basename(chain.frames[i].file ?: "??"),
		        chain.frames[i].line);
}

/* We symbolize `program`, and llvm-symbolizer symbolizes `reference`, which must have the same code. */
static void assert_agrees(const char *directory, const char *program, const char *reference)
{
	require_program("llvm-symbolizer");
	const char *path = text_of("%s/%s", directory, program);
	reference = text_of("%s/%s", directory, reference);
	AUTO(binary_free) struct binary *binary = open_binary(path);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, path, NULL);

	AUTO_FREE char *ours = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&ours, &size_bytes), *addresses = fopen(scratch_path("addresses"), "we");
	const char *const functions[] = { "outer", "main", "library_hidden" };
	for (size_t i = 0; i < COUNT_OF(functions); i++) {
		struct function_symbol function = nm_symbol(reference, functions[i]);
		for (uint64_t address = function.address; address < function.address + function.size_bytes; address++) {
			print_frames(out, symbols_resolve(symbols, address));
			fprintf(addresses, "0x%" PRIx64 "\n", address);
		}
	}
	fclose(out);
	fclose(addresses);
	write_whole_file(scratch_path("ours"), ours, size_bytes);
	run_ok("llvm-symbolizer --output-style=GNU -e %s <%s | sed 's/ (disc.*//; s,.*/,,' | diff -u - %s >&2",
	       reference, scratch_path("addresses"), scratch_path("ours"));
	assert_contains(ours, "\ninner\nchain.c:8\nmiddle\nchain.c:13\nouter\nchain.c:20\n");
	assert_int_equal(symbols_quality(symbols), QUALITY_LINES);
	assert_string_equal(notices_of(search), "");
}

static void assert_build_agrees(const char *name, const char *compiler)
{
	assert_agrees(build_in(name, "%s " SOURCES " -o p", compiler), "p", "p");
}

TEST(dwarf_4_and_5_from_gcc_are_read)
{
	assert_build_agrees("gcc4", "gcc -gdwarf-4 -no-pie");
	assert_build_agrees("gcc5", "gcc -gdwarf-5");
}

TEST(clang_objects_without_aranges_are_read_among_gcc_objects)
{
	assert_agrees(build_in("mixed", "clang -O2 -g -c $S/chain.c && gcc -O2 -g chain.o $S/library.c -o p"), "p",
	              "p");
}

TEST(dwarf_is_read_after_link_time_optimization)
{
	assert_build_agrees("lto", "gcc -g -flto");
}

TEST(compressed_sections_are_read)
{
	const char *directory = build_in("packed", "gcc -g " SOURCES " -o p && for kind in zlib zlib-gnu zstd; do "
	                                           "objcopy --compress-debug-sections=$kind p $kind || exit; done");
	assert_agrees(directory, "zlib", "p");
	assert_agrees(directory, "zlib-gnu", "p");
	assert_agrees(directory, "zstd", "p");
}

TEST(split_dwarf_is_read_from_dwo_files_and_from_a_package)
{
	const char *const compilers[] = { "gcc -gdwarf-5", "gcc -gdwarf-4", "clang -gdwarf-5 -ffunction-sections" };
	for (size_t i = 0; i < COUNT_OF(compilers); i++) {
		const char *name = text_of("split%zu", i);
		const char *directory = build_in(name,
		                                 "%s -gsplit-dwarf -c " SOURCES " && gcc chain.o library.o -o p && "
		                                 "%s -c " SOURCES " && gcc chain.o library.o -o whole",
		                                 compilers[i], compilers[i]);
		assert_agrees(directory, "p", "whole");
		/* llvm-dwp 14 cannot pack gcc's DWARF 5. */
		if (i == 0)
			continue;
		build_in(name, "llvm-dwp *.dwo -o p.dwp && rm *.dwo");
		assert_agrees(directory, "p", "whole");
	}
}

TEST(dies_that_dwz_moved_to_a_shared_file_are_read)
{
	require_program("dwz");
	const char *directory = build_in("dwz", "gcc -g " SOURCES " -o p && cp p a && cp p b && dwz -m shared -r a b");
	assert_agrees(directory, "a", "p");
}

TEST(lines_of_discarded_code_are_not_attributed_to_real_code)
{
	const char *directory =
		build_in("dropped", "{ echo 'volatile int x; void dropped(void) {'; seq -f 'x = %%g;' 2000; "
	                            "echo '}'; echo 'int main(void) { x = 1; x = 2; x = 3; }'; } >p.c && "
	                            "gcc -g -O1 -ffunction-sections -Wl,--gc-sections p.c -o p");
	const char *path = text_of("%s/p", directory);
	AUTO(binary_free) struct binary *binary = open_binary(path);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, path, NULL);
	struct function_symbol function = nm_symbol(path, "main");
	for (uint64_t offset = 0; offset < function.size_bytes; offset++) {
		struct source_frame frame = symbols_resolve(symbols, function.address + offset).frames[0];
		assert_string_equal(frame.function, "main");
		assert_true(frame.line == 0 || frame.line == 2003);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dwarf_4_and_5_from_gcc_are_read),
		cmocka_unit_test(clang_objects_without_aranges_are_read_among_gcc_objects),
		cmocka_unit_test(dwarf_is_read_after_link_time_optimization),
		cmocka_unit_test(compressed_sections_are_read),
		cmocka_unit_test(split_dwarf_is_read_from_dwo_files_and_from_a_package),
		cmocka_unit_test(dies_that_dwz_moved_to_a_shared_file_are_read),
		cmocka_unit_test(lines_of_discarded_code_are_not_attributed_to_real_code),
	};
	return RUN_TESTS(tests);
}
