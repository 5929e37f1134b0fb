/* Tests the names of folded functions, of labels in assembly, and of functions in D, Ada and Rust. Also tests how the
 * function that contains a marker is found. */
#include "base/clock.h"
#include "binary/demangle.h"
#include "binary/elf/place_references.h"
#include "binary/function_list.h"
#include "tests/support/binaries.h"

struct named_file {
	const char *path;
	struct debug_search *search;
	struct symbols *symbols;
};

static void named_file_close(struct named_file *file)
{
	symbols_free(file->symbols);
	debug_search_free(file->search);
}

#define NAMED_FILE __attribute__((cleanup(named_file_close))) struct named_file

/* Runs a compiler, and opens what it has built. In the command, $N is the path of tests/workloads/names. */
static struct named_file build(const char *command)
{
	const char *path = text_of("%s/program", build_in("names", "N=$S/../names && %s -o program", command));
	AUTO(binary_free) struct binary *binary = open_binary(path);
	struct debug_search *search = debug_search_create(NULL, 0);
	return (struct named_file){ path, search, symbols_create(search, binary, path, NULL) };
}

static const char *names_in(const struct named_file *file, const char *symbol, uint64_t offset)
{
	return names_at(file->symbols, nm_symbol(file->path, symbol).address + offset);
}

TEST(folded_code_never_shows_one_function_calling_the_helper_of_the_other)
{
	const char *const commands[] = {
		"gcc -DLINKAGE= -fno-ipa-icf -ffunction-sections -fuse-ld=lld -Wl,--icf=all",
		"gcc -DLINKAGE= -fno-ipa-icf -ffunction-sections -fuse-ld=gold -Wl,--icf=all",
		"gcc -DLINKAGE=static",
		"clang -DLINKAGE= -ffunction-sections -fuse-ld=lld -Wl,--icf=all",
	};
	require_program("ld.lld");
	require_program("ld.gold");
	for (size_t i = 0; i < COUNT_OF(commands); i++) {
		NAMED_FILE file = build(text_of("%s -O2 -g $N/twins.c", commands[i]));
		struct function_symbol mail = nm_symbol(file.path, "ship_mail");
		assert_int_equal(nm_symbol(file.path, "ship_parcels").address, mail.address);
		size_t inlined_count = 0;
		for (uint64_t offset = 0; offset < mail.size_bytes; offset++) {
			const char *names = names_at(file.symbols, mail.address + offset);
			assert_lacks(names, "ship_mail;weigh_parcels");
			assert_lacks(names, "ship_parcels;weigh_mail");
			inlined_count += strstr(names, ";weigh_") != NULL;
		}
		assert_true(inlined_count > 0);
		assert_contains(keep(symbols_describe_folding(file.symbols)) ?: "", "ship_mail");
	}
}

TEST(an_alias_is_not_taken_for_a_folded_function)
{
	NAMED_FILE file = build("gcc -DLINKAGE= -O2 -g -fno-ipa-icf $N/twins.c");
	assert_string_equal(names_in(&file, "return_to_pool", 0), "release");
	assert_null(symbols_describe_folding(file.symbols));
}

/* NASM gives a local label the name `FUNCTION.LABEL`. The assembler of binutils can write the same symbols. */
TEST(a_label_belongs_to_its_function)
{
	NAMED_FILE file =
		build("printf '%s\\n' .text '.globl sum, sum.entry, framed, last' 'sum: nop' 'sum.again: nop' nop "
	              "'sum.entry: nop' 'helper: nop' 'helper.loop: nop' 'framed: .cfi_startproc' nop 'inside: nop' "
	              "nop .cfi_endproc 'last: nop' >a.s && gcc -shared -nostdlib a.s");
	assert_string_equal(names_in(&file, "sum.again", 0), "sum");
	assert_string_equal(names_in(&file, "sum.entry", 0), "sum");
	assert_string_equal(names_in(&file, "helper.loop", 0), "helper");
	assert_string_equal(names_in(&file, "inside", 1), "framed");
}

static const char *kept(char *text)
{
	return text ? keep(text) : "(null)";
}

/* The expected names are those of `c++filt -s dlang`, without the parameters. */
TEST(d_names_are_demangled)
{
	assert_string_equal(kept(demangle("_D5store4cart5totalFlZl")), "store.cart.total");
	assert_string_equal(kept(demangle_long("_D5store4cart5totalFlZl")), "store.cart.total(long)");
	assert_string_equal(kept(demangle("_D5store__T3BoxTlZQh3getMxFZl.part.0")), "store.Box!(long).Box.get");
	assert_string_equal(kept(demangle("_Dmain")), "D main");
	assert_string_equal(kept(demangle("_DYNAMIC")), "_DYNAMIC");
	assert_string_equal(kept(demangle("_D9short")), "_D9short");
}

TEST(a_d_name_that_expands_without_bound_stays_mangled)
{
	/* Each parameter is an associative array whose key and value both refer back to the parameter before it. */
	const char *symbol = "_D1fFHiiHQeQg";
	for (int i = 0; i < 100; i++)
		symbol = text_of("%sHQgQi", symbol);
	assert_string_equal(kept(demangle("_D1fFHiiHQeQgHQgQiZv")), "f");
	assert_string_equal(kept(demangle(text_of("%sZv", symbol))), text_of("%sZv", symbol));
}

TEST(only_functions_in_ada_are_demangled_as_ada)
{
	/* This changes the language in the DWARF of a C file from C11 to Ada 95. */
	const char *source = "echo 'int shop__weigh(int x) { return x; } int shop__weigh__2(int x) { return -x; }' | "
			     "gcc -g -gdwarf-5 -dA -S -xc - -o a.s";
	NAMED_FILE ada = build(text_of("%s && sed -i '/DW_AT_language/s/0x1d/0xd/' a.s && gcc -shared a.s", source));
	assert_string_equal(names_in(&ada, "shop__weigh", 0), "shop.weigh");
	assert_string_equal(names_in(&ada, "shop__weigh__2", 0), "shop.weigh#2");
	NAMED_FILE c = build(text_of("rm program && %s && gcc -shared a.s", source));
	assert_string_equal(names_in(&c, "shop__weigh", 0), "shop__weigh");
}

/* The long names, or else the names, of the closures in closures.rs that have symbols, each on its own line. */
static const char *closure_names(const char *options)
{
	NAMED_FILE file = build(text_of("rustc -C prefer-dynamic %s $N/closures.rs", options));
	const char *names = "";
	char *addresses = (char *)run_ok("nm -C %s | grep ' closures::main::{'", file.path).out;
	for (char *line; (line = strsep(&addresses, "\n")) && *line;) {
		struct source_frame frame = symbols_resolve(file.symbols, strtoull(line, NULL, 16)).frames[0];
		const char *name = text_of("%s\n", frame.long_name ?: frame.function);
		assert_lacks(names, name);
		names = text_of("%s%s", names, name);
	}
	return names;
}

TEST(rust_closures_have_different_names_with_and_without_dwarf)
{
	require_program("rustc");
	const char *numbered = closure_names("-g");
	assert_contains(numbered, "closures::main::{closure#0}\n");
	assert_contains(numbered, "closures::main::{closure#1}\n");
	assert_contains(strchr(closure_names(""), '\n'), "closures::main::{");
}

/* The mangled name has `Sa` for std::allocator, so it does not contain the word `allocator`. */
TEST(a_function_whose_symbol_abbreviates_its_name_is_found_without_its_template_arguments)
{
	NAMED_FILE file = build("echo 'void f(void) __asm__(\"_ZNSaIcEC2Ev\"); void f(void) {}' | gcc -shared -xc -");
	AUTO(binary_free) struct binary *binary = open_binary(file.path);
	AUTO_FUNCTION_LIST struct function_list list;
	function_list_init(&list, binary);
	AUTO_ARRAY(struct function_symbol) found = function_list_find(&list, "std::allocator::allocator");
	assert_int_equal(arrlen(found), 1);
}

TEST(the_code_that_uses_a_marker_s_place_is_found_on_both_processors)
{
	const char *const options[] = { "x86_64-linux-gnu -fPIC -shared", "x86_64-linux-gnu -fno-pic -static",
		                        "aarch64-linux-gnu -fPIC -shared" };
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		NAMED_FILE file = build(text_of("echo 'char *_start(void) { return \"no place\"; } "
		                                "char *marked(void) { return \"a.c:12\"; }' | "
		                                "clang -O2 -nostdlib -fuse-ld=lld --target=%s -xc -",
		                                options[i]));
		AUTO(binary_free) struct binary *binary = open_binary(file.path);
		AUTO_ARRAY(struct place_reference) references = list_place_references(binary);
		assert_int_equal(arrlen(references), 1);
		assert_int_equal(place_line(binary, references->string), 12);
		assert_string_equal(names_at(file.symbols, references->instruction), "marked");
	}
}

TEST(a_place_with_an_endless_number_does_not_slow_the_search_for_markers)
{
	NAMED_FILE file = build("echo '.rept 10000; lea place(%rip), %rax; .endr; .section .rodata; "
	                        "place: .ascii \"a.c:\"; .fill 1000000, 1, 48; .byte 0' | "
	                        "clang -nostdlib -shared -fuse-ld=lld --target=x86_64-linux-gnu -xassembler -");
	AUTO(binary_free) struct binary *binary = open_binary(file.path);
	uint64_t started_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	AUTO_ARRAY(struct place_reference) references = list_place_references(binary);
	assert_int_equal(arrlen(references), 0);
	assert_true(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - started_ns < NS_PER_SECOND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(folded_code_never_shows_one_function_calling_the_helper_of_the_other),
		cmocka_unit_test(an_alias_is_not_taken_for_a_folded_function),
		cmocka_unit_test(a_label_belongs_to_its_function),
		cmocka_unit_test(d_names_are_demangled),
		cmocka_unit_test(a_d_name_that_expands_without_bound_stays_mangled),
		cmocka_unit_test(only_functions_in_ada_are_demangled_as_ada),
		cmocka_unit_test(rust_closures_have_different_names_with_and_without_dwarf),
		cmocka_unit_test(a_function_whose_symbol_abbreviates_its_name_is_found_without_its_template_arguments),
		cmocka_unit_test(the_code_that_uses_a_marker_s_place_is_found_on_both_processors),
		cmocka_unit_test(a_place_with_an_endless_number_does_not_slow_the_search_for_markers),
	};
	return RUN_TESTS(tests);
}
