#include <fcntl.h>

#include "symbolize/symbol_reader.h"
#include "tests/support/testing.h"

static struct code_file *open_self(void)
{
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct binary *binary;
	assert_ok(binary_open(fd, &binary));
	return code_file_create(MODULE_FILE, "/proc/self/exe", binary, NULL);
}

static void keep_name(void *context, size_t index, struct source_chain chain, enum symbol_quality quality)
{
	(void)index, (void)quality;
	*(char **)context = copy_string(chain.frames[0].function);
}

static void assert_names_main(struct symbol_reader *reader, struct code_file *file)
{
	AUTO_ARRAY(struct function_symbol) found = binary_find_functions(file->binary, "main");
	AUTO_ARRAY(uint64_t) addresses = NULL;
	arrput(addresses, found[0].address);
	AUTO_FREE char *name = NULL;
	assert_int_equal(symbol_reader_resolve(reader, file, addresses, keep_name, &name), 1);
	assert_string_equal(name, "main");
}

/* Returns how many of three files had their symbols dropped. */
static int count_dropped(uint64_t limit_bytes)
{
	const struct capture_options options = { .memory.limit_bytes = limit_bytes };
	struct symbol_reader *reader = symbol_reader_create(&options);
	struct code_file *files[] = { open_self(), open_self(), open_self() };
	for (size_t i = 0; i < 2 * COUNT_OF(files); i++)
		assert_names_main(reader, files[i % COUNT_OF(files)]);
	symbol_reader_free(reader);
	int count = 0;
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		count += symbol_reader_is_resting(files[i]);
		assert_int_equal(files[i]->references, 1);
		code_file_release(files[i]);
	}
	return count;
}

TEST(symbols_over_the_limit_are_dropped_and_read_again)
{
	assert_true(count_dropped(1024) >= 2);
	assert_int_equal(count_dropped(0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbols_over_the_limit_are_dropped_and_read_again),
	};
	return RUN_TESTS(tests);
}
