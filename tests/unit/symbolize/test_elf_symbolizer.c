/* Tests the ELF symbolizer's memory limit, by symbolizing this test program. */
#include <fcntl.h>

#include "binary/functions.h"
#include "symbolize/elf_symbolizer.h"
#include "tests/support/binaries.h"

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

struct thread_answer {
	const char *name;
	pthread_t thread;
};

static void keep_thread_answer(void *context, __attribute__((unused)) size_t index, const struct symbol_answer *answer)
{
	*(struct thread_answer *)context =
		(struct thread_answer){ copy_string(answer->chain.frames[0].function), pthread_self() };
}

static struct thread_answer ask(struct symbolizer *symbolizer, struct code_file *file, uint64_t address)
{
	AUTO_ARRAY(struct symbol_query) queries = NULL;
	arrput(queries, (struct symbol_query){ .address = address });
	struct thread_answer answer = { 0 };
	symbolizer->type->resolve(symbolizer,
	                          &(struct symbol_batch){ file, queries, true, keep_thread_answer, &answer });
	keep((void *)answer.name);
	return answer;
}

static uint64_t address_of_main(const struct binary *binary)
{
	AUTO_ARRAY(struct function_symbol) found = binary_find_functions(binary, "main");
	return found[0].address;
}

#define AUTO_SYMBOLIZER(name, for_spans)                                                                               \
	AUTO(symbolizer_free)                                                                                          \
	struct symbolizer *(name) = elf_symbolizer_create(                                                             \
		(struct elf_symbolizer_settings){ .limit_bytes = SIZE_MAX, .is_for_spans = (for_spans) })

/* A switch to the worker thread for each new function made the ring of spans overflow. */
TEST(spans_are_named_on_the_calling_thread_once_the_file_is_loaded)
{
	AUTO(code_file_release) struct code_file *file = open_self();
	AUTO_SYMBOLIZER(for_spans, true);
	assert_false(pthread_equal(ask(for_spans, file, address_of_main(file->binary)).thread, pthread_self()));
	struct thread_answer second = ask(for_spans, file, address_of_main(file->binary));
	assert_string_equal(second.name, "main");
	assert_true(pthread_equal(second.thread, pthread_self()));
}

TEST(a_file_whose_dwarf_blocks_still_names_its_spans)
{
	AUTO(code_file_release) struct code_file *file = open_self();
	AUTO_SYMBOLIZER(for_stacks, false);
	AUTO_SYMBOLIZER(for_spans, true);
	file->for_stacks.is_blocking = true;
	assert_null(ask(for_stacks, file, address_of_main(file->binary)).name);
	assert_string_equal(ask(for_spans, file, address_of_main(file->binary)).name, "main");
}

TEST(the_names_of_spans_never_wait_for_a_download)
{
	const char *program = scratch_path("program"), *stripped = scratch_path("stripped");
	run_ok("echo 'int main(void) { return 0; }' | cc -g -Wl,--build-id -x c -o %1$s - && strip -o %2$s %1$s",
	       program, stripped);
	AUTO(binary_free) struct binary *full = open_binary(program);
	run_ok("install -D %s %s/buildid/%s/debuginfo", program, scratch_path("server"), binary_build_id(full));
	setenv("DEBUGINFOD_URLS", text_of("file://%s", scratch_path("server")), 1);
	setenv("DEBUGINFOD_CACHE_PATH", scratch_path("cache"), 1);

	AUTO(code_file_release)
	struct code_file *file = code_file_create(MODULE_FILE, stripped, open_binary(stripped), NULL);
	AUTO_SYMBOLIZER(for_stacks, false);
	AUTO_SYMBOLIZER(for_spans, true);
	assert_contains(ask(for_spans, file, address_of_main(full)).name, "stripped+0x");
	assert_string_equal(ask(for_stacks, file, address_of_main(full)).name, "main");
	unsetenv("DEBUGINFOD_URLS");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbols_over_the_limit_are_evicted_and_read_again),
		cmocka_unit_test(spans_are_named_on_the_calling_thread_once_the_file_is_loaded),
		cmocka_unit_test(a_file_whose_dwarf_blocks_still_names_its_spans),
		cmocka_unit_test(the_names_of_spans_never_wait_for_a_download),
	};
	return RUN_TESTS(tests);
}
