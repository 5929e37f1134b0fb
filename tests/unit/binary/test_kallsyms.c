#include "binary/kallsyms.h"
#include "tests/support/process.h"

#define CORE                                                                                                           \
	"ffffffff81000000 T _stext\n"                                                                                  \
	"ffffffff81000100 t __do_sys_read\n"                                                                           \
	"ffffffff81000100 T __x64_sys_read\n"                                                                          \
	"ffffffff81000200 T schedule\n"                                                                                \
	"ffffffff81000200 T __sched_text_start\n"                                                                      \
	"ffffffff81000300 T _etext\n"                                                                                  \
	"ffffffff82000000 D jiffies\n"                                                                                 \
	"ffffffffc0001000 t ext4_read\t[ext4]\n"                                                                       \
	"ffffffffc0000000 t xfs_read\t[xfs]\n"

static struct kallsyms *kallsyms_of(const char *text)
{
	write_whole_file(scratch_path("kallsyms"), text, strlen(text));
	return kallsyms_create(scratch_path("kallsyms"));
}

TEST(functions_are_found_and_other_symbols_only_end_them)
{
	AUTO(kallsyms_free) struct kallsyms *kallsyms = kallsyms_of(CORE);
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffff810001ff), "__x64_sys_read");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffff81000200), "schedule");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffffc0000010), "xfs_read");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffffc0001010), "ext4_read");
	assert_null(kallsyms_find(kallsyms, 0xffffffff81000300));
	assert_null(kallsyms_find(kallsyms, 0xffffffff82000010));
	assert_null(kallsyms_find(kallsyms, 0xffffffffd0000000));
	assert_null(kallsyms_find(kallsyms, 0x1000));
}

TEST(a_function_or_a_section_boundary_is_found_by_its_name)
{
	AUTO(kallsyms_free) struct kallsyms *kallsyms = kallsyms_of(CORE);
	uint64_t start, end;
	assert_true(kallsyms_find_extent(kallsyms, "__do_sys_read", &start, &end));
	assert_int_equal(start, 0xffffffff81000100);
	assert_int_equal(end, 0xffffffff81000200);
	assert_true(kallsyms_find_extent(kallsyms, "__sched_text_start", &start, &end));
	assert_int_equal(start, 0xffffffff81000200);
	assert_false(kallsyms_find_extent(kallsyms, "jiffies", &start, &end));
}

TEST(a_function_that_thin_lto_has_renamed_is_found_by_its_name)
{
	AUTO(kallsyms_free)
	struct kallsyms *kallsyms = kallsyms_of("ffffffff81000000 t refill.cold\n"
	                                        "ffffffff81000100 t refill_all\n"
	                                        "ffffffff81000200 t refill.llvm.4217\n");
	uint64_t start, end;
	assert_true(kallsyms_find_extent(kallsyms, "refill", &start, &end));
	assert_int_equal(start, 0xffffffff81000200);
}

TEST(code_that_is_loaded_later_is_found)
{
	AUTO(kallsyms_free) struct kallsyms *kallsyms = kallsyms_of(CORE);
	assert_null(kallsyms_find(kallsyms, 0xffffffffc0102010));
	kallsyms_free(kallsyms_of(CORE "ffffffffc0002000 t bpf_prog_1234_filter\t[bpf]\n"));
	sleep_ms(1050);
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffffc0002010), "bpf_prog_1234_filter");
}

TEST(a_second_instance_continues_the_read_of_the_first)
{
	struct kallsyms *first = kallsyms_of(CORE);
	assert_true(kallsyms_available(first));
	unlink(scratch_path("kallsyms"));
	AUTO(kallsyms_free) struct kallsyms *second = kallsyms_create(scratch_path("kallsyms"));
	assert_true(kallsyms_available(second));
	kallsyms_free(first);
	assert_string_equal(kallsyms_find(second, 0xffffffffc0000010), "xfs_read");
	assert_string_equal(kallsyms_find(second, 0xffffffff81000200), "schedule");
}

TEST(modules_may_lie_below_the_built_in_code)
{
	AUTO(kallsyms_free)
	struct kallsyms *kallsyms =
		kallsyms_of(CORE "ffffffff70001000 t upper\t[low]\nffffffff70000000 t lower\t[low]\n");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffff70000010), "lower");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffff70001010), "upper");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffff81000200), "schedule");
	assert_string_equal(kallsyms_find(kallsyms, 0xffffffffc0000010), "xfs_read");
}

TEST(nothing_is_found_when_the_kernel_hides_its_addresses)
{
	AUTO(kallsyms_free) struct kallsyms *kallsyms = kallsyms_of("0000000000000000 T schedule\n");
	assert_false(kallsyms_available(kallsyms));
	assert_null(kallsyms_find(kallsyms, 0xffffffff81000200));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(functions_are_found_and_other_symbols_only_end_them),
		cmocka_unit_test(a_function_or_a_section_boundary_is_found_by_its_name),
		cmocka_unit_test(a_function_that_thin_lto_has_renamed_is_found_by_its_name),
		cmocka_unit_test(code_that_is_loaded_later_is_found),
		cmocka_unit_test(a_second_instance_continues_the_read_of_the_first),
		cmocka_unit_test(modules_may_lie_below_the_built_in_code),
		cmocka_unit_test(nothing_is_found_when_the_kernel_hides_its_addresses),
	};
	return RUN_TESTS(tests);
}
