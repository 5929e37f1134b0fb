/* Tests the reading of many ranges at once, on this process's own memory. */
#include "system/process_memory.h"
#include "tests/support/testing.h"

/* More than one system call takes. */
#define RANGE_COUNT 300

static bool is_unreadable(size_t index)
{
	return index == 0 || index == 7 || index == 8 || index == 127 || index == RANGE_COUNT - 1;
}

TEST(an_unreadable_range_does_not_keep_later_ones_from_being_read)
{
	uint64_t words[RANGE_COUNT], copies[RANGE_COUNT] = { 0 };
	struct memory_range ranges[RANGE_COUNT];
	for (size_t i = 0; i < RANGE_COUNT; i++) {
		words[i] = i + 1;
		ranges[i] = (struct memory_range){ .address = is_unreadable(i) ? i : (uint64_t)&words[i],
			                           .to = &copies[i],
			                           .size_bytes = sizeof(copies[i]) };
	}
	assert_int_equal(process_memory_read_ranges((uint32_t)getpid(), ranges, RANGE_COUNT), 0);
	for (size_t i = 0; i < RANGE_COUNT; i++) {
		assert_int_equal(ranges[i].is_read, !is_unreadable(i));
		assert_int_equal(copies[i], is_unreadable(i) ? 0 : words[i]);
	}
}

TEST(a_process_that_does_not_exist_gives_its_errno)
{
	uint64_t word;
	struct memory_range range = { .address = (uint64_t)&word, .to = &word, .size_bytes = sizeof(word) };
	assert_int_equal(process_memory_read_ranges(INT32_MAX, &range, 1), ESRCH);
	assert_false(range.is_read);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unreadable_range_does_not_keep_later_ones_from_being_read),
		cmocka_unit_test(a_process_that_does_not_exist_gives_its_errno),
	};
	return RUN_TESTS(tests);
}
