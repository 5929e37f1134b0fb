/* Tests looking up which file was mapped at an address at a given time. */
#include "process/address_space.h"
#include "tests/support/testing.h"

#define PAGES 32
#define MOMENTS 200
#define FILES 5

static const struct code_file *file_at(const struct address_space *space, uint64_t address, uint64_t time_ns)
{
	const struct mapping *mapping = address_space_find(space, address, time_ns);
	return mapping ? mapping->file : NULL;
}

/* Applies random mappings, and compares each look-up with a table that holds the file of every page at every moment. */
TEST(look_ups_in_a_random_history_of_mappings_match_a_simple_model)
{
	struct code_file *files[FILES];
	for (size_t i = 0; i < FILES; i++)
		files[i] = code_file_create(MODULE_FILE, "file", NULL, NULL);
	static const struct code_file *model[MOMENTS][PAGES];
	struct address_space space = { 0 };
	unsigned seed = 1;
	for (uint64_t now = 1; now < MOMENTS; now++) {
		if (rand_r(&seed) % 30 == 0) {
			address_space_clear(&space, now);
			continue;
		}
		memcpy(model[now], model[now - 1], sizeof(model[now]));
		uint64_t start = (uint64_t)rand_r(&seed) % PAGES,
			 end = start + 1 + (uint64_t)rand_r(&seed) % (PAGES - start);
		struct code_file *file = files[rand_r(&seed) % FILES];
		address_space_map(&space, (struct mapped_range){ .start = start, .end = end }, file, now);
		for (uint64_t page = start; page < end; page++)
			model[now][page] = file;
	}

	for (uint64_t first = 0; first < MOMENTS; first += MOMENTS / 2) {
		address_space_forget(&space, first);
		for (uint64_t now = first; now < MOMENTS; now++)
			for (uint64_t page = 0; page < PAGES; page++)
				assert_ptr_equal(file_at(&space, page, now), model[now][page]);
	}
	address_space_deinit(&space);
	for (size_t i = 0; i < FILES; i++) {
		assert_int_equal(files[i]->references, 1);
		code_file_release(files[i]);
	}
}

/* On attaching, mappings arrive in the order of their addresses, and those of Node's workers come first. */
TEST(a_runtime_is_found_by_its_main_mapping_among_many_smaller_ones)
{
	AUTO(code_file_release) struct code_file *file = code_file_create(MODULE_FILE, "libnode.so", NULL, NULL);
	file->language = LANGUAGE_JAVASCRIPT;
	struct address_space space = { 0 };
	for (uint64_t worker = 0; worker < 100; worker++) {
		struct mapped_range builtins = { .start = 10 * worker, .end = 10 * worker + 2 };
		address_space_map(&space, builtins, file, 1);
		if (worker == 50)
			address_space_map(&space, (struct mapped_range){ .start = 5000, .end = 5040 }, file, 1);
	}
	assert_int_equal(address_space_find_runtime(&space, LANGUAGE_JAVASCRIPT, 2)->range.start, 5000);
	address_space_deinit(&space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(look_ups_in_a_random_history_of_mappings_match_a_simple_model),
		cmocka_unit_test(a_runtime_is_found_by_its_main_mapping_among_many_smaller_ones),
	};
	return RUN_TESTS(tests);
}
