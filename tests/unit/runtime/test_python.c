/* Tests the reading of CPython's objects from made-up memory, and the placing of frames in made-up stacks. */
#include "runtime/python/code_objects.h"
#include "runtime/python/line_table.h"
#include "runtime/python/placement.h"
#include "runtime/python/string_objects.h"
#include "tests/support/binaries.h"

/* The made-up process has one block of memory, with these objects in it. */
enum {
	BASE = 0x70000000,
	CODE = BASE,
	TYPE = BASE + 0x100,
	TYPE_NAME = BASE + 0x180,
	NAME = BASE + 0x200,
	FILE_NAME = BASE + 0x300,
	LINE_TABLE = BASE + 0x400,
	MEMORY_BYTES = 0x500,
	FIRST_LINE = 10,
	ASCII_STATE = 1 | PYTHON_STRING_IS_COMPACT | PYTHON_STRING_IS_ASCII,
};

static const struct python_layout layout = { .minor_version = 11,
	                                     .code_first_line = 72,
	                                     .code_file = 112,
	                                     .code_name = 128,
	                                     .code_line_table = 136,
	                                     .object_type = 8,
	                                     .type_name = 24,
	                                     .string_length = 16,
	                                     .string_kind_shift = 2,
	                                     .string_ascii_data = 48,
	                                     .string_other_data = 72,
	                                     .bytes_data = 32 };

/* One instruction on the first line, and one that is two lines further. */
static const char line_table[] = "\xd0\x01\x02\xe0\x01\x02";

static struct {
	uint8_t memory[MEMORY_BYTES];
	struct runtime_host host;
	struct code_file file;
	struct code_objects objects;
	/* The time of the next sample. It is handled a little later. */
	uint64_t sample_ns;
} process;

static uint64_t now_ns(void)
{
	return process.sample_ns + 15;
}

static void read_memory(__attribute__((unused)) void *context, struct memory_range *ranges, size_t count)
{
	for (struct memory_range *range = ranges; range < ranges + count; range++) {
		uint64_t offset = range->address - BASE;
		range->is_read = offset < MEMORY_BYTES && range->size_bytes <= MEMORY_BYTES - offset;
		if (range->is_read)
			memcpy(range->to, process.memory + offset, range->size_bytes);
	}
}

static void put_word(uint64_t address, uint64_t word)
{
	memcpy(process.memory + (address - BASE), &word, sizeof(word));
}

static void put_string(uint64_t address, unsigned state, const void *characters, size_t length)
{
	put_word(address + 16, length);
	put_word(address + 32, state << 2);
	memcpy(process.memory + (address - BASE) + (state & PYTHON_STRING_IS_ASCII ? 48 : 72), characters,
	       length * (state & PYTHON_STRING_KIND_MASK));
}

static uint64_t hash_of(const char *text)
{
	return python_data_hash(&(struct python_data){ (uint8_t *)text, strlen(text), 1 });
}

/* Writes a code object, and returns a frame of its second instruction. */
static struct python_frame put_code(const char *name)
{
	put_word(CODE + 8, TYPE);
	put_word(TYPE + 24, TYPE_NAME);
	memcpy(process.memory + (TYPE_NAME - BASE), "code", sizeof("code"));
	put_word(CODE + 72, FIRST_LINE);
	put_word(CODE + 112, FILE_NAME);
	put_word(CODE + 128, NAME);
	put_word(CODE + 136, LINE_TABLE);
	put_string(NAME, ASCII_STATE, name, strlen(name));
	put_string(FILE_NAME, ASCII_STATE, "shop.py", strlen("shop.py"));
	put_word(LINE_TABLE + 16, strlen(line_table));
	memcpy(process.memory + (LINE_TABLE - BASE) + 32, line_table, sizeof(line_table));
	return (struct python_frame){
		CODE, python_fingerprint(FIRST_LINE, hash_of(name), hash_of("shop.py"), hash_of(line_table)), 2
	};
}

static int start_process(__attribute__((unused)) void **state)
{
	memset(&process, 0, sizeof(process));
	process.host = (struct runtime_host){ .reader = { .read = read_memory, .now_ns = now_ns },
		                              .names = frame_names_create() };
	process.file.binary = open_binary("/proc/self/exe");
	process.objects = (struct code_objects){ .host = &process.host, .layout = &layout, .file.file = &process.file };
	return 0;
}

static int end_process(__attribute__((unused)) void **state)
{
	code_objects_deinit(&process.objects);
	binary_free(process.file.binary);
	symbolizer_free(frame_names_symbolizer(process.host.names));
	runtime_host_deinit(&process.host);
	return 0;
}

static const char *describe(struct python_frame frame)
{
	process.sample_ns += 10;
	named_frame named = code_objects_name(&process.objects, frame, 0, process.sample_ns);
	if (!named)
		return "unknown";
	AUTO_ARRAY(struct source_frame) chain = NULL;
	frame_names_chain(process.host.names, named, &chain);
	return text_of("%s %s:%u", chain[0].function, chain[0].file, chain[0].line);
}

TEST(known_code_is_named_without_a_read)
{
	struct python_frame frame = put_code("Cart.total");
	assert_string_equal(describe(frame), "Cart.total shop.py:12");
	runtime_host_start_stack(&process.host);
	frame.position = 0;
	assert_string_equal(describe(frame), "Cart.total shop.py:10");
	assert_int_equal(process.host.read_count, 0);
}

TEST(code_that_was_replaced_at_the_same_addresses_is_unknown)
{
	struct python_frame first = put_code("one"), second = put_code("two");
	assert_string_equal(describe(first), "unknown");
	assert_string_equal(describe(second), "two shop.py:12");
	struct python_frame third = put_code("six");
	assert_string_equal(describe(third), "six shop.py:12");
	assert_string_equal(describe(second), "two shop.py:12");
}

TEST(code_that_bpf_could_not_read_is_named_only_if_it_was_the_same_before_and_after)
{
	struct python_frame readable = put_code("one"), unreadable = readable;
	unreadable.fingerprint = PYTHON_NO_FINGERPRINT;
	assert_string_equal(describe(readable), "one shop.py:12");
	assert_string_equal(describe(unreadable), "one shop.py:12");
	process.sample_ns += 100;
	put_code("two");
	/* Both samples were taken before the new code was first read. */
	assert_string_equal(describe(unreadable), "unknown");
	assert_string_equal(describe(unreadable), "unknown");
	assert_string_equal(describe(unreadable), "two shop.py:12");
}

TEST(a_damaged_word_never_gives_another_name)
{
	static const uint64_t values[] = { 0, 3, CODE, NAME, BASE + MEMORY_BYTES - 8, 1 << 24, INT64_MAX, UINT64_MAX };
	size_t unknown_count = 0;
	for (uint64_t address = BASE; address < BASE + MEMORY_BYTES; address += 8) {
		for (size_t i = 0; i < COUNT_OF(values); i++) {
			struct python_frame frame = put_code("total");
			put_word(address, values[i]);
			code_objects_deinit(&process.objects);
			runtime_host_start_stack(&process.host);
			const char *text = describe(frame);
			if (strcmp(text, "unknown") == 0)
				unknown_count++;
			else
				assert_string_equal(text, "total shop.py:12");
		}
	}
	assert_true(unknown_count > 0);
}

static const char *text_at(uint64_t address)
{
	struct python_data data;
	assert_true(python_read_string(&process.host, &layout, address, &data));
	const char *text = keep(python_data_text(&data));
	free(data.bytes);
	return text;
}

TEST(every_kind_of_string_becomes_utf_8)
{
	put_string(NAME, 1 | PYTHON_STRING_IS_COMPACT, "caf\xe9", 4);
	assert_string_equal(text_at(NAME), "café");
	put_string(NAME, 2 | PYTHON_STRING_IS_COMPACT, (uint16_t[]){ 0x51fd, 0x3bb, 0xdcff, 0xd800, 0 }, 5);
	assert_string_equal(text_at(NAME), "函λ\xff\uFFFD\uFFFD");
	put_string(NAME, 4 | PYTHON_STRING_IS_COMPACT, (uint32_t[]){ 'a', 0x20000, 0x110000 }, 3);
	assert_string_equal(text_at(NAME), "a𠀀\uFFFD");
	put_code("total");
	put_string(FILE_NAME, 1 | PYTHON_STRING_IS_ASCII, "12345", 5);
	put_word(FILE_NAME + 72, NAME + 48);
	assert_string_equal(text_at(FILE_NAME), "total");
}

static uint32_t line_at(unsigned minor_version, const char *table, size_t size_bytes, int32_t position)
{
	return python_line_at(cursor_over(table, size_bytes), minor_version, 1, position);
}

/* The tables and their lines are those that Python gives a loop whose body is 200 lines below its head. */
TEST(old_line_tables_have_long_jumps)
{
	static const char in_3_9[] = "\x00\x01\x08\x7f\x00\x4a\x0a\x01\x02\x01\x08\x02";
	static const char in_3_10[] = "\x08\x01\x00\x7f\x0a\x4a\x02\x01\x08\x01\x10\x02";
	static const uint32_t lines[][2] = { { 0, 2 }, { 6, 2 }, { 8, 203 }, { 18, 204 }, { 26, 205 }, { 28, 207 } };
	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		assert_int_equal(line_at(9, in_3_9, sizeof(in_3_9) - 1, (int32_t)lines[i][0]), lines[i][1]);
		assert_int_equal(line_at(10, in_3_10, sizeof(in_3_10) - 1, (int32_t)lines[i][0]), lines[i][1]);
	}
	assert_int_equal(line_at(10, in_3_10, sizeof(in_3_10) - 1, 44), 0);
	assert_int_equal(line_at(10, in_3_10, sizeof(in_3_10) - 1, -2), 1);
}

TEST(a_damaged_line_table_gives_no_line)
{
	assert_int_equal(line_at(11, "\xe8\x41", 2, 0), 0);
	assert_int_equal(line_at(11, "\xe8\x7e\x7f\x7f\x7f\x7f\x7f\x7f\x01", 9, 0), 0);
	assert_int_equal(line_at(11, "\xe8\x05", 2, 0), 0);
	assert_int_equal(line_at(11, "", 0, 0), 0);
}

/*
 * Returns the index that each frame gets. In `natives`, L is the interpreter loop, C its cold part, and c the function
 * that calls both. Native frame N is at the stack address N. In `entries`, f is a frame, a digit the mark of that
 * native frame, and a slash the mark between two interpreters.
 */
static const char *place(uint16_t minor_version, const char *natives, bool is_complete, const char *entries)
{
	struct python_build build = { .layout.minor_version = minor_version, .loop_start = 'L', .loop_end = 'L' + 1 };
	struct frame_placer placer = { .build = &build, .file.file = &process.file };
	struct native_frame native[16];
	for (size_t i = 0; natives[i]; i++)
		native[i] = (struct native_frame){
			.address = (uint8_t)natives[i], .sp = i, .caller_sp = i + 1, .file = &process.file
		};
	struct python_frames *frames = keep(allocate(1, sizeof(*frames) + 16 * sizeof(struct python_frame)));
	for (const char *at = entries; *at; at++)
		frames->frames[frames->count++] = (struct python_frame){
			.address = (uint8_t)(*at - '0'),
			.position = *at == 'f'   ? 0
			            : *at == '/' ? PYTHON_MARK_INTERPRETER
			                         : PYTHON_MARK_ENTRY,
		};
	frame_placer_run(&placer, frames, &(struct native_stack){ native, strlen(natives), is_complete });
	const char *indexes = "";
	FOR_EACH(placed, placer.placed)
		indexes = text_of("%s%zu", indexes, placed->native_index);
	frame_placer_deinit(&placer);
	return indexes;
}

TEST(frames_go_to_the_native_frame_of_their_mark)
{
	assert_string_equal(place(13, "xLcCcx", true, "ff1f3"), "113");
	/* A tail-calling interpreter runs each instruction in a function that the loop has called. */
	assert_string_equal(place(14, "xxLcxLcx", true, "f2f5"), "25");
}

TEST(frames_beyond_a_truncated_native_stack_go_outside_it)
{
	assert_string_equal(place(13, "xLc", false, "f1ff7f9"), "1333");
	assert_string_equal(place(9, "xLc", false, "fff"), "133");
}

TEST(a_sub_interpreter_that_another_thread_runs_is_left_out)
{
	assert_string_equal(place(11, "xLcLcx", true, "f1/f3"), "13");
	assert_string_equal(place(11, "xLcx", true, "ff9/f1"), "1");
}

TEST(frames_without_marks_are_paired_with_the_calls_of_the_loop)
{
	assert_string_equal(place(9, "xCcxLcx", true, "ff"), "14");
	assert_string_equal(place(10, "LcxLcx", true, "f"), "3");
	assert_string_equal(place(10, "xLcLcx", true, "fff"), "113");
}

#define WITH_PROCESS(test) cmocka_unit_test_setup_teardown(test, start_process, end_process)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_PROCESS(known_code_is_named_without_a_read),
		WITH_PROCESS(code_that_was_replaced_at_the_same_addresses_is_unknown),
		WITH_PROCESS(code_that_bpf_could_not_read_is_named_only_if_it_was_the_same_before_and_after),
		WITH_PROCESS(a_damaged_word_never_gives_another_name),
		WITH_PROCESS(every_kind_of_string_becomes_utf_8),
		WITH_PROCESS(old_line_tables_have_long_jumps),
		WITH_PROCESS(a_damaged_line_table_gives_no_line),
		WITH_PROCESS(frames_go_to_the_native_frame_of_their_mark),
		WITH_PROCESS(frames_beyond_a_truncated_native_stack_go_outside_it),
		WITH_PROCESS(a_sub_interpreter_that_another_thread_runs_is_left_out),
		WITH_PROCESS(frames_without_marks_are_paired_with_the_calls_of_the_loop),
	};
	return RUN_TESTS(tests);
}
