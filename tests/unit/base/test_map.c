#include <sys/mman.h>

#include "base/map.h"
#include "tests/support/testing.h"

struct number_entry {
	uint64_t key;
	uint32_t value;
};

/* The keys differ only in their upper half, and have bit 31 set, as the ids of async spans may. */
static uint64_t key_of(size_t number)
{
	return (uint64_t)number << 32 | 1u << 31;
}

TEST(random_puts_and_removals_agree_with_a_plain_table)
{
	enum {
		KEY_COUNT = 3000,
		STEP_COUNT = 300000
	};
	static uint32_t expected[KEY_COUNT];
	MAP(struct number_entry) map = NULL;
	size_t count = 0;
	unsigned seed = 13;
	for (uint32_t step = 1; step <= STEP_COUNT; step++) {
		size_t number = (size_t)rand_r(&seed) % KEY_COUNT;
		assert_int_equal(map_get(map, key_of(number)), expected[number]);
		count -= expected[number] != 0;
		expected[number] = rand_r(&seed) % 2 ? step : 0;
		count += expected[number] != 0;
		if (expected[number])
			map_put(map, key_of(number), step);
		else
			map_remove(map, key_of(number));
		assert_int_equal(arrlenu(map), count);
	}
	FOR_EACH(entry, map)
		assert_int_equal(entry->value, expected[entry->key >> 32]);
	map_free(map);
	assert_null(map);
}

TEST(entries_keep_their_order_and_the_last_one_fills_a_gap)
{
	MAP(struct number_entry) map = NULL;
	for (uint32_t i = 0; i < 4; i++)
		map_put(map, 100 - i, i);
	map_put(map, 100, 9);
	map_remove(map, 99);
	assert_int_equal(arrlen(map), 3);
	assert_int_equal(map[0].value, 9);
	assert_int_equal(map[1].key, 97);
	assert_int_equal(map_position(map, 97), 1);
	assert_int_equal(map_position(map, 98), 2);
	assert_null(map_find(map, 99));
	map_free(map);
}

TEST(text_keys_are_compared_by_their_content)
{
	MAP(struct text_entry {
		char *key;
		int value;
	}) map = NULL;
	map_put(map, copy_string("request"), 7);
	assert_int_equal(map_get(map, text_of("req%s", "uest")), 7);
	assert_false(map_contains(map, "requests"));
	assert_int_equal(map_find_or_add(map, copy_string("frame"))->value, 0);
	assert_int_equal(arrlen(map), 2);
	map_free_with_keys(map);
}

TEST(every_bit_of_a_key_changes_its_hash)
{
	const uint64_t key = key_of(0);
	for (unsigned bit = 0; bit < 64; bit++) {
		uint64_t other = key ^ 1ull << bit;
		assert_int_not_equal((uint32_t)hash_bytes(&key, sizeof(key), 0),
		                     (uint32_t)hash_bytes(&other, sizeof(other), 0));
	}
}

/* The array is moved to a read-only page, where a look-up that wrote to it or to its header would crash. */
TEST(a_look_up_does_not_write_to_the_map)
{
	MAP(struct number_entry) map = NULL;
	assert_false(map_contains(map, 1));
	assert_null(map);
	map_put(map, 1, 2);

	size_t page_bytes = (size_t)getpagesize();
	stbds_array_header *page = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(page, stbds_header(map), sizeof(*page) + sizeof(*map));
	assert_int_equal(mprotect(page, page_bytes, PROT_READ), 0);
	MAP(struct number_entry) read_only = (struct number_entry *)(page + 1);
	assert_int_equal(map_get(read_only, 1), 2);
	assert_false(map_contains(read_only, 3));
	munmap(page, page_bytes);
	map_free(map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_puts_and_removals_agree_with_a_plain_table),
		cmocka_unit_test(entries_keep_their_order_and_the_last_one_fills_a_gap),
		cmocka_unit_test(text_keys_are_compared_by_their_content),
		cmocka_unit_test(every_bit_of_a_key_changes_its_hash),
		cmocka_unit_test(a_look_up_does_not_write_to_the_map),
	};
	return RUN_TESTS(tests);
}
