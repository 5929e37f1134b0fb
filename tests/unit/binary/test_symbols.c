/* Tests symbolization with each kind of symbol data, and with a debug file in each location that is searched. */
#include <inttypes.h>

#include "tests/support/binaries.h"

struct symbolized_file {
	struct debug_search *search;
	struct symbols *symbols;
};

static void symbolized_file_close(struct symbolized_file *file)
{
	symbols_free(file->symbols);
	debug_search_free(file->search);
}

#define SYMBOLIZED_FILE __attribute__((cleanup(symbolized_file_close))) struct symbolized_file

static struct symbolized_file symbolized_file_open(const char *directory, const char *name, const char *debug_directory)
{
	const char *path = text_of("%s/%s", directory, name);
	AUTO(binary_free) struct binary *binary = open_binary(path);
	struct debug_search *search = debug_search_create(&debug_directory, debug_directory ? 1 : 0);
	return (struct symbolized_file){ search, symbols_create(search, binary, path, NULL) };
}

/* Symbolizes every byte of a function, and returns each distinct result of names_at() on its own line. */
static const char *chains_in(const struct symbolized_file *file, struct function_symbol function)
{
	const char *chains = "";
	for (uint64_t offset = 0; offset < function.size_bytes; offset++) {
		const char *line = text_of("%s\n", names_at(file->symbols, function.address + offset));
		if (!strstr(chains, line))
			chains = text_of("%s%s", chains, line);
	}
	return chains;
}

/* Builds the library `full`, its stripped copy `lib.so` and its debug file `lib.debug`, and then runs `then`. */
static const char *build_library(const char *name, const char *flags, const char *then)
{
	return build_in(name,
	                "gcc -O2 -g -shared -fPIC -fno-toplevel-reorder %s $S/library.c -o full && "
	                "objcopy --only-keep-debug full lib.debug && strip full -o lib.so && %s",
	                flags, then);
}

static struct function_symbol symbol_in(const char *directory, const char *name)
{
	return nm_symbol(text_of("%s/full", directory), name);
}

static void assert_has_debug_data(const char *directory, const char *debug_directory)
{
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "lib.so", debug_directory);
	assert_contains(chains_in(&file, symbol_in(directory, "library_hidden")), "library_hidden;burn\n");
	assert_int_equal(symbols_quality(file.symbols), QUALITY_LINES);
}

static void assert_is_stripped(const char *directory, const char *notice)
{
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "lib.so", NULL);
	struct function_symbol hidden = symbol_in(directory, "library_hidden");
	assert_string_equal(chains_in(&file, hidden), text_of("lib.so+0x%" PRIx64 "\n", hidden.address));
	assert_string_equal(chains_in(&file, symbol_in(directory, "library_work")), "library_work\n");
	assert_int_equal(symbols_quality(file.symbols), QUALITY_EXPORTED);
	assert_contains(notices_of(file.search), notice);
}

TEST(a_stripped_function_is_named_by_its_start_address_and_not_after_its_neighbour)
{
	assert_is_stripped(build_library("stripped", "", "true"), "");
	assert_is_stripped(build_library("no_frame_header", "-Wl,--no-eh-frame-hdr", "true"), "");
}

TEST(a_file_without_section_headers_still_has_its_exports)
{
	const char *remove_headers = "llvm-objcopy --strip-sections full lib.so";
	assert_is_stripped(build_library("gnu_hash", "-Wl,--hash-style=gnu", remove_headers), "");
	assert_is_stripped(build_library("sysv_hash", "-Wl,--hash-style=sysv", remove_headers), "");
}

#define ADD_LINK "objcopy --add-gnu-debuglink=lib.debug lib.so"

TEST(a_debug_link_is_followed_with_or_without_a_build_id)
{
	assert_has_debug_data(build_library("link", "-Wl,--build-id", ADD_LINK), NULL);
	assert_has_debug_data(
		build_library("checksum", "-Wl,--build-id=none", ADD_LINK " && mkdir .debug && mv lib.debug .debug"),
		NULL);
}

TEST(a_debug_file_of_another_build_is_refused_and_named)
{
	const char *replace = ADD_LINK " && gcc -O0 -g -shared -fPIC $S/library.c -o lib.debug";
	assert_is_stripped(build_library("stale_id", "-Wl,--build-id", replace), "lib.debug was not used");
	assert_is_stripped(build_library("stale_sum", "-Wl,--build-id=none", replace), "lib.debug was not used");
}

TEST(a_debug_directory_may_be_laid_out_in_any_way)
{
	const char *directory = build_library("directories", "-Wl,--build-id=0xabcdef01",
	                                      "mkdir -p ids/.build-id/ab any/deep && mkfifo any/lib.so && "
	                                      "mv lib.debug ids/.build-id/ab/cdef01.debug && cp full any/deep/renamed");
	assert_has_debug_data(directory, text_of("%s/ids", directory));
	assert_has_debug_data(directory, text_of("%s/any", directory));
}

TEST(symbols_are_read_from_minidebuginfo)
{
	const char *directory = build_library("mini", "",
	                                      "objcopy -S --keep-symbol=library_hidden lib.debug mini && xz mini && "
	                                      "objcopy --add-section .gnu_debugdata=mini.xz lib.so");
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "lib.so", NULL);
	assert_string_equal(chains_in(&file, symbol_in(directory, "library_hidden")), "library_hidden\n");
	assert_string_equal(chains_in(&file, symbol_in(directory, "library_work")), "library_work\n");
	assert_int_equal(symbols_quality(file.symbols), QUALITY_FUNCTIONS);
}

TEST(paths_that_lead_to_a_fifo_or_a_device_are_skipped)
{
	assert_is_stripped(build_library("fifo", "", ADD_LINK " && rm lib.debug && mkfifo lib.debug"), "");
	assert_is_stripped(build_library("device", "", ADD_LINK " && ln -sf /dev/zero lib.debug"), "");
	assert_is_stripped(build_library("huge", "-Wl,--build-id=none", ADD_LINK " && truncate -s 50G lib.debug"), "");

	const char *directory =
		build_in("dwo", "gcc -O2 -g -gsplit-dwarf -c $S/library.c && gcc -shared library.o -o full && "
	                        "rm library.dwo && mkfifo library.dwo full.dwp");
	SYMBOLIZED_FILE split = symbolized_file_open(directory, "full", NULL);
	assert_string_equal(chains_in(&split, symbol_in(directory, "library_hidden")), "library_hidden\n");
	assert_contains(notices_of(split.search), "library.dwo is missing");

	require_program("dwz");
	directory =
		build_library("alt", "", "cp full twin && dwz -m $PWD/shared full twin && rm shared && mkfifo shared");
	SYMBOLIZED_FILE shared = symbolized_file_open(directory, "full", NULL);
	assert_contains(chains_in(&shared, symbol_in(directory, "library_hidden")), "library_hidden\n");
	assert_contains(notices_of(shared.search), "shared is missing");
}

TEST(a_file_that_changes_while_it_is_open_gives_no_names_and_a_notice)
{
	const char *const changes[] = { "truncate -s 0 full", "truncate -s 6000 full",
		                        "gcc -O0 -g -shared -fPIC $S/library.c -o new && cat new >full" };
	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		const char *directory = build_library("changed", "", "true");
		uint64_t address = symbol_in(directory, "library_work").address;
		SYMBOLIZED_FILE file = symbolized_file_open(directory, "full", NULL);
		assert_string_equal(names_at(file.symbols, address), "library_work");
		build_in("changed", "%s", changes[i]);
		assert_string_equal(names_at(file.symbols, address), text_of("full+0x%" PRIx64, address));
		assert_contains(notices_of(file.search), "full was overwritten or truncated");
	}
}

TEST(a_search_gives_each_notice_once_and_a_bounded_number_over_its_life)
{
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	for (int i = 0; i < 20; i++) {
		debug_search_add_notice(search, "problem 0");
		debug_search_add_notice(search, "problem %d", i);
		assert_string_equal(notices_of(search), text_of("problem %d\n", i));
	}
	debug_search_add_notice(search, "problem 20");
	assert_string_equal(notices_of(search), "further problems with debug files are not listed\n");
	debug_search_add_notice(search, "problem 21");
	assert_string_equal(notices_of(search), "");
}

TEST(the_plainest_alias_wins_and_assembly_needs_no_size)
{
	const char *directory =
		build_in("aliases",
	                 "printf '%%s\\n' .text '.globl __impl, long_name, name, bare, last' '__impl: long_name: name: "
	                 "a_local:' nop 'label: nop' '.size __impl, .-__impl' '.size name, .-name' '.size long_name, "
	                 ".-name' 'bare: nop' nop 'last: nop' >a.s && gcc -shared -nostdlib a.s -o full");
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "full", NULL);
	assert_string_equal(chains_in(&file, symbol_in(directory, "name")), "name\n");
	assert_string_equal(names_at(file.symbols, symbol_in(directory, "last").address - 1), "bare");
	assert_contains(names_at(file.symbols, symbol_in(directory, "last").address + 0x1000), "full+0x");
}

TEST(inlined_cpp_is_named_alike_by_both_compilers)
{
	const char *const compilers[] = { "g++", "clang++" };
	for (size_t i = 0; i < COUNT_OF(compilers); i++) {
		const char *directory = build_in("cpp", "%s -O2 -g $S/names.cpp -o full", compilers[i]);
		SYMBOLIZED_FILE file = symbolized_file_open(directory, "full", NULL);
		assert_contains(chains_in(&file, symbol_in(directory, "_ZN4shop6BasketIlLi3EE5weighEm")),
		                "shop::Basket<long, 3>::weigh;shop::(anonymous namespace)::Till::count;burn\n");
	}
}

TEST(an_inlined_lambda_has_lambda_in_its_name)
{
	const char *directory = build_in("lambda", "g++ -O2 -g $S/names.cpp -o full");
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "full", NULL);
	assert_contains(chains_in(&file, symbol_in(directory, "_ZN4shop3payEPKci")),
	                "shop::pay;shop::pay::{lambda}::operator();burn\n");
}

/* The address of the PLT entry comes from the disassembler: it is the destination of the call in caller(). */
static void assert_plt_is_named(const char *name, const char *command, const char *function)
{
	const char *directory = build_in(name, "%s -o full", command);
	const char *destination = run_ok("llvm-objdump -d --no-show-raw-insn --disassemble-symbols=caller %s/full | "
	                                 "grep -m1 -oE '(call|bl|jmp|b)q?\\s+0x[0-9a-f]+' | grep -o '0x.*'",
	                                 directory)
	                                  .out;
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "full", NULL);
	struct function_symbol entry = { .address = strtoull(destination, NULL, 16), .size_bytes = 8 };
	assert_string_equal(chains_in(&file, entry), text_of("%s@plt\n", function));
}

TEST(plt_entries_are_named_for_every_linker_and_both_processors)
{
	require_program("ld.lld");
	const char *source = scratch_path("caller.c");
	const char *text = "void before(void), wanted(void), after(void);\n"
			   "void first(void) { before(); }\n"
			   "void caller(void) { wanted(); }\n"
			   "void last(void) { after(); }\n"
			   "#ifdef TAKEN\nvoid *taken(void) { return wanted; }\n#endif\n"
			   "#ifdef INDIRECT\nstatic void *choose(void) { return first; }\n"
			   "void wanted(void) __attribute__((ifunc(\"choose\")));\n"
			   "void before(void) {}\nvoid after(void) {}\nvoid _start(void) {}\n#endif\n";
	write_whole_file(source, text, strlen(text));
	const char *const compilers[] = {
		"gcc -shared",
		"gcc -shared -DTAKEN",
		"gcc -shared -fuse-ld=gold",
		"gcc -static -DINDIRECT",
		"clang -shared -fuse-ld=lld --target=x86_64-linux-gnu",
		"clang -shared -fuse-ld=lld --target=x86_64-linux-gnu -fcf-protection -Wl,-z,force-ibt",
		"clang -shared -fuse-ld=lld --target=aarch64-linux-gnu",
		"clang -shared -fuse-ld=lld --target=aarch64-linux-gnu -mbranch-protection=standard -Wl,-zpac-plt",
	};
	for (size_t i = 0; i < COUNT_OF(compilers); i++)
		assert_plt_is_named("plt", text_of("%s -O2 -fPIC -nostdlib %s", compilers[i], source), "wanted");
}

TEST(the_vdso_has_its_own_names)
{
	AUTO(binary_free) struct binary *vdso = NULL;
	assert_ok(binary_open_vdso(&vdso));
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(vdso);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, vdso, "[vdso]", NULL);
	const char *name = "";
	FOR_EACH(function, functions)
		if (strstr(function->name, "clock_gettime"))
			name = names_at(symbols, function->address);
	assert_contains(name, "_clock_gettime");
}

TEST(vdso_code_gets_the_name_of_the_function_that_only_jumps_to_it)
{
	const char *directory =
		build_in("vdso", "echo '__attribute__((noipa)) static int body(int x) { return x * x + 7; } "
	                         "int __vdso_time(int x) { return body(x); }' | "
	                         "gcc -O2 -shared -nostdlib -xc - -o full && strip full -o p");
	AUTO(binary_free) struct binary *binary = open_binary(text_of("%s/p", directory));
	SYMBOLIZED_FILE file = { .search = debug_search_create(NULL, 0) };
	file.symbols = symbols_create(file.search, binary, "[vdso]", NULL);
	assert_string_equal(chains_in(&file, symbol_in(directory, "body")), "__vdso_time\n");
}

TEST(dwarf_with_an_implausible_compression_ratio_is_refused)
{
	const char *directory =
		build_library("bomb", "",
	                      "truncate -s 16M zeros && objcopy --update-section .debug_info=zeros full && "
	                      "objcopy --compress-debug-sections=zstd full");
	SYMBOLIZED_FILE file = symbolized_file_open(directory, "full", NULL);
	assert_int_equal(symbols_quality(file.symbols), QUALITY_FUNCTIONS);
	assert_contains(notices_of(file.search), "cannot be read");
}

TEST(damaged_files_give_some_name_and_no_crash)
{
	const char *directory = build_in("damaged", "gcc -O2 -g $S/chain.c $S/library.c -o full");
	uint64_t address = symbol_in(directory, "outer").address;
	size_t size_bytes;
	const char *whole = read_whole_file(text_of("%s/full", directory), &size_bytes);
	AUTO_FREE char *bytes = allocate(size_bytes, 1);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	unsigned seed = 1, opened = 0;
	for (int round = 0; round < 400; round++) {
		memcpy(bytes, whole, size_bytes);
		for (int i = 0; i < 40; i++)
			bytes[rand_r(&seed) % size_bytes] = (char)rand_r(&seed);
		AUTO(binary_free) struct binary *binary = NULL;
		error_free(binary_from_bytes(bytes, round % 8 ? size_bytes : rand_r(&seed) % size_bytes, &binary));
		if (!binary)
			continue;
		opened++;
		AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, "damaged", NULL);
		for (uint64_t at = address - 0x180; at < address + 0x80; at += 8)
			assert_true(symbols_resolve(symbols, at).frames[0].function[0]);
	}
	assert_true(opened > 300);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stripped_function_is_named_by_its_start_address_and_not_after_its_neighbour),
		cmocka_unit_test(a_file_without_section_headers_still_has_its_exports),
		cmocka_unit_test(a_debug_link_is_followed_with_or_without_a_build_id),
		cmocka_unit_test(a_debug_file_of_another_build_is_refused_and_named),
		cmocka_unit_test(a_debug_directory_may_be_laid_out_in_any_way),
		cmocka_unit_test(symbols_are_read_from_minidebuginfo),
		cmocka_unit_test(paths_that_lead_to_a_fifo_or_a_device_are_skipped),
		cmocka_unit_test(a_file_that_changes_while_it_is_open_gives_no_names_and_a_notice),
		cmocka_unit_test(a_search_gives_each_notice_once_and_a_bounded_number_over_its_life),
		cmocka_unit_test(the_plainest_alias_wins_and_assembly_needs_no_size),
		cmocka_unit_test(inlined_cpp_is_named_alike_by_both_compilers),
		cmocka_unit_test(an_inlined_lambda_has_lambda_in_its_name),
		cmocka_unit_test(plt_entries_are_named_for_every_linker_and_both_processors),
		cmocka_unit_test(the_vdso_has_its_own_names),
		cmocka_unit_test(vdso_code_gets_the_name_of_the_function_that_only_jumps_to_it),
		cmocka_unit_test(dwarf_with_an_implausible_compression_ratio_is_refused),
		cmocka_unit_test(damaged_files_give_some_name_and_no_crash),
	};
	return RUN_TESTS(tests);
}
