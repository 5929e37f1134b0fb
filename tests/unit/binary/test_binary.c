#include <fcntl.h>
#include <sys/resource.h>

#include "binary/demangle.h"
#include "tests/support/binaries.h"

static uint64_t next_hex(const char **text)
{
	return strtoull(*text, (char **)text, 16);
}

TEST(a_mapping_finds_its_address_with_every_linker)
{
	require_program("ld.lld");
	build_in("linkers", "gcc -O2 -c $S/chain.c $S/library.c");
	const char *const flags[] = { "-no-pie", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=lld -no-pie" };
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		const char *path = text_of("%s/p", build_in("linkers", "gcc %s -Wl,--build-id *.o -o p", flags[i]));
		AUTO(binary_free) struct binary *binary = open_binary(path);
		assert_string_equal(binary_build_id(binary), readelf_build_id(path));
		assert_true(binary_is_native(binary));
		assert_false(binary_is_go(binary));

		const char *segment = run_ok("readelf -lW %s | awk '/LOAD.*R E/ { print $2, $3, $5 }'", path).out;
		uint64_t offset = next_hex(&segment), address = next_hex(&segment), size_bytes = next_hex(&segment);
		uint64_t lead_bytes = offset % 4096, found;
		assert_true(binary_mapping_address(binary, offset - lead_bytes, roundup(lead_bytes + size_bytes, 4096),
		                                   &found));
		assert_int_equal(found, address - lead_bytes);
		assert_true(binary_file_offset(binary, address + 5, &found));
		assert_int_equal(found, offset + 5);
		assert_false(binary_file_offset(binary, UINT64_C(1) << 40, &found));
		assert_false(binary_mapping_address(binary, UINT64_C(1) << 40, 4096, &found));
	}
}

TEST(a_32_bit_file_is_recognized_and_is_not_native)
{
	const char *directory =
		build_in("narrow", "echo 'void f(void) {}' | clang --target=i386-linux-gnu -shared -nostdlib "
	                           "-fuse-ld=lld -xc - -o p");
	AUTO(binary_free) struct binary *binary = open_binary(text_of("%s/p", directory));
	assert_true(binary_is_32_bit(binary));
	assert_false(binary_is_native(binary));
}

static struct error *try_to_open(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(binary_free) struct binary *binary = NULL;
	return binary_open(fd, &binary);
}

TEST(anything_but_a_regular_elf_file_is_refused)
{
	const char *directory = build_in("refused", "touch empty && truncate -s 65G huge");
	assert_fails_with(try_to_open("Makefile"), "not an ELF file");
	assert_fails_with(try_to_open("/dev/zero"), "not a regular file");
	assert_fails_with(try_to_open(text_of("%s/empty", directory)), "empty");
	assert_fails_with(try_to_open(text_of("%s/huge", directory)), "larger than 64 GiB");
}

TEST(open_binaries_hold_no_descriptors)
{
	struct rlimit before;
	getrlimit(RLIMIT_NOFILE, &before);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, before.rlim_max });
	struct binary *binaries[1500];
	for (size_t i = 0; i < COUNT_OF(binaries); i++)
		binaries[i] = open_binary("/bin/sh");
	setrlimit(RLIMIT_NOFILE, &before);
	for (size_t i = 0; i < COUNT_OF(binaries); i++)
		binary_free(binaries[i]);
}

TEST(a_truncated_file_reads_as_zeros)
{
	const char *path = text_of("%s/p", build_in("truncated", "cp /bin/sh p"));
	AUTO(binary_free) struct binary *binary = open_binary(path);
	size_t size_bytes;
	const volatile uint32_t *code =
		(const void *)binary_bytes_at(binary, binary_entry_address(binary), &size_bytes);
	assert_true(*code && binary_is_intact(binary));
	assert_int_equal(truncate(path, 100), 0);
	assert_int_equal(*code, 0);
	assert_false(binary_is_intact(binary));
	assert_null(binary_functions(binary));
}

TEST(functions_are_found_by_mangled_and_by_plain_names)
{
	const char *path = text_of("%s/p", build_in("find", "g++ -O1 $S/names.cpp -o p"));
	AUTO(binary_free) struct binary *binary = open_binary(path);
	const char *const spellings[] = { "_ZN4shop3payEPKci", "shop::pay(char const*, int)",
		                          "shop::pay(char const *,int)" };
	for (size_t i = 0; i < COUNT_OF(spellings); i++) {
		AUTO_ARRAY(struct function_symbol) found = binary_find_functions(binary, spellings[i]);
		assert_int_equal(arrlen(found), 1);
		assert_int_equal(found->address, nm_symbol(path, spellings[0]).address);
	}
	AUTO_ARRAY(struct function_symbol) overloads = binary_find_functions(binary, "shop::pay");
	assert_int_equal(arrlen(overloads), 2);
	assert_null(binary_find_functions(binary, "clock_gettime"));
}

TEST(names_lose_their_mangling_hashes_and_suffixes)
{
	const char *const cases[][2] = {
		{ "_ZN4shop6BasketIlLi3EE5weighEm.constprop.0.isra.0", "shop::Basket<long, 3>::weigh" },
		{ "_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE.llvm.123",
		  "core::ptr::drop_in_place<u8>" },
		{ "_RINvNtCs1234_5names4shop5weighmEB4_.llvm.9", "names::shop::weigh::<u32>" },
		{ "parse.part.0.cold", "parse" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "main._omp_fn.1", "main._omp_fn.1" },
		{ "_Zbroken", "_Zbroken" },
		{ ".cold", ".cold" },
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++)
		assert_string_equal(keep(demangle(cases[i][0])), cases[i][1]);
}

TEST(long_names_are_demangled_and_exponentially_long_ones_are_truncated)
{
	const char *deep = "";
	for (int i = 0; i < 200; i++)
		deep = text_of("%s9namespace", deep);
	assert_contains(keep(demangle(text_of("_ZN%s4leafEv", deep))), "namespace::namespace::leaf");

	/* Each template argument is a pair of the previous one, so the last is 2^34 times as long as the first. */
	const char *doubling = "_Z1fI1pIiiE";
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
		doubling = text_of("%sS0_IS%c_S%c_E", doubling, *digit, *digit);
	const char *name = keep(demangle(text_of("%sEvv", doubling)));
	assert_contains(name, "f<p<int, int>, p<p<int, int>, p<int, int> >");
	assert_int_equal(strlen(name), 8192);
}

TEST(names_that_would_take_forever_stay_mangled)
{
	const char *pack = "_Z1fIDp1qI1pIiiE";
	for (const char *digit = "23456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		pack = text_of("%sS1_IS%c_S%c_E", pack, *digit, *digit);
	const char *const names[] = { text_of("%sEEvv", pack), "_RNvMINvC1a1bFGzzzzzzzzz_EuEu1f" };
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_string_equal(keep(demangle(names[i])), names[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_finds_its_address_with_every_linker),
		cmocka_unit_test(a_32_bit_file_is_recognized_and_is_not_native),
		cmocka_unit_test(anything_but_a_regular_elf_file_is_refused),
		cmocka_unit_test(open_binaries_hold_no_descriptors),
		cmocka_unit_test(a_truncated_file_reads_as_zeros),
		cmocka_unit_test(functions_are_found_by_mangled_and_by_plain_names),
		cmocka_unit_test(names_lose_their_mangling_hashes_and_suffixes),
		cmocka_unit_test(long_names_are_demangled_and_exponentially_long_ones_are_truncated),
		cmocka_unit_test(names_that_would_take_forever_stay_mangled),
	};
	return RUN_TESTS(tests);
}
