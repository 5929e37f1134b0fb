/* Tests the ELF symbolizer's memory limit, by symbolizing this test program. */
#include <fcntl.h>

#include "binary/functions.h"
#include "symbolize/elf_symbolizer.h"
#include "tests/support/testing.h"

static struct code_file *open_self(void)
{
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct binary *binary;
	assert_ok(binary_open(fd, &binary));
	return code_file_create(MODULE_FILE, "/proc/self/exe", binary, NULL);
}

static void save_name(void *context, __attribute__((unused)) size_t index, const struct symbol_answer *answer)
{
	*(char **)context = copy_string(answer->chain.frames[0].function);
}

static void assert_symbolizes_main(struct symbolizer *symbolizer, struct code_file *file)
{
	AUTO_ARRAY(struct function_symbol) found = binary_find_functions(file->binary, "main");
	AUTO_ARRAY(struct symbol_query) queries = NULL;
	arrput(queries, (struct symbol_query){ .address = found[0].address });
	AUTO_FREE char *name = NULL;
	symbolizer->type->resolve(symbolizer, &(struct symbol_batch){ file, queries, true, save_name, &name });
	assert_non_null(name);
	assert_string_equal(name, "main");
}

/*
 * Symbolizes three files twice each, and returns how many of them have their symbols evicted at the end. An evicted
 * file is recognized by should_retry(), because the symbolizer postpones the queries for such a file.
 */
static int count_evicted(uint64_t limit_bytes)
{
	AUTO(symbolizer_free)
	struct symbolizer *symbolizer =
		elf_symbolizer_create((struct elf_symbolizer_settings){ .limit_bytes = limit_bytes });
	struct code_file *files[] = { open_self(), open_self(), open_self() };
	for (size_t i = 0; i < 2 * COUNT_OF(files); i++)
		assert_symbolizes_main(symbolizer, files[i % COUNT_OF(files)]);
	int count = 0;
	for (size_t i = 0; i < COUNT_OF(files); i++)
		count += !symbolizer->type->should_retry(symbolizer, files[i], false);
	symbolizer_free(TAKE(symbolizer));
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		assert_int_equal(files[i]->references, 1);
		code_file_release(files[i]);
	}
	return count;
}

TEST(symbols_over_the_limit_are_evicted_and_read_again)
{
	assert_true(count_evicted(1024) >= 2);
	assert_int_equal(count_evicted(UINT64_MAX), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbols_over_the_limit_are_evicted_and_read_again),
	};
	return RUN_TESTS(tests);
}
