/* The places that are chosen for probes, against binutils and against code that was written to mislead. */
#include <dlfcn.h>
#include <inttypes.h>

#include "base/map.h"
#include "binary/function_list.h"
#include "capture/uprobes/probe_points.h"
#include "tests/support/binaries.h"

struct subject {
	struct binary *binary;
	struct function_list functions;
	struct code_reader *reader;
};

static struct subject open_subject(const char *path)
{
	struct subject subject = { .binary = open_binary(path) };
	function_list_init(&subject.functions, subject.binary);
	subject.reader = code_reader_create(subject.binary, subject.functions.all);
	return subject;
}

static void close_subject(struct subject *subject)
{
	code_reader_free(subject->reader);
	function_list_deinit(&subject->functions);
	binary_free(subject->binary);
}

#define AUTO_SUBJECT __attribute__((cleanup(close_subject)))

struct listed_instruction {
	uint64_t key;
	/* It returns. */
	bool value;
};

static MAP(struct listed_instruction) disassemble(const char *path)
{
	MAP(struct listed_instruction) listed = NULL;
	const char *text = run_ok("objdump -d --no-show-raw-insn %s | grep '^ *[0-9a-f]*:\t'", path).out;
	for (const char *line = text; *line; line = strchr(line, '\n') + 1) {
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);
		map_put(listed, address,
		        memmem(rest, MIN(strcspn(rest, "\n"), strlen(":\trepz ret")), "ret", 3) != NULL);
	}
	return listed;
}

static void check_against_objdump(const char *path)
{
	AUTO_SUBJECT struct subject subject = open_subject(path);
	MAP(struct listed_instruction) listed = disassemble(path);
	size_t refused = 0;
	FOR_EACH(function, subject.functions.all) {
		struct function_entry entry;
		AUTO_EXITS struct function_exits exits = { 0 };
		struct error *error = error_first(find_function_entry(subject.reader, function->address, 0, &entry),
		                                  find_function_exits(subject.reader, function->address, &exits));
		refused += error != NULL;
		if (!error && !map_contains(listed, entry.address))
			fail_msg("%s begins at %#" PRIx64 ", which is no instruction", function->name, entry.address);
		error_free(error);
		FOR_EACH(address, exits.returns)
			if (!map_get(listed, *address))
				fail_msg("%s does not return at %#" PRIx64, function->name, *address);
		FOR_EACH(address, exits.departures)
			assert_true(map_contains(listed, *address));
	}
	map_free(listed);
	assert_true(arrlen(subject.functions.all) > 500);
	assert_between((double)refused / (double)arrlen(subject.functions.all), 0, 0.01);
}

TEST(every_point_in_the_c_library_is_an_instruction_of_its_kind)
{
	Dl_info library;
	assert_true(dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &library));
	/* $PROBE_POINTS_FILE tries another file. */
	check_against_objdump(getenv("PROBE_POINTS_FILE") ?: library.dli_fname);
}

static struct subject open_hazards(void)
{
#ifndef __x86_64__
	skip();
#endif
	run_ok("cc -shared -nostdlib -Wl,-Bsymbolic -o %s tests/workloads/probes/hazards.S",
	       scratch_path("hazards.so"));
	return open_subject(scratch_path("hazards.so"));
}

static uint64_t address_of(const struct subject *subject, const char *name)
{
	return function_list_symbol(&subject->functions, name)->address;
}

static struct error *try_exits(const struct subject *subject, const char *name)
{
	AUTO_EXITS struct function_exits exits = { 0 };
	return find_function_exits(subject->reader, address_of(subject, name), &exits);
}

TEST(code_that_cannot_be_read_with_certainty_is_refused)
{
	AUTO_SUBJECT struct subject subject = open_hazards();
	assert_fails_with(try_exits(&subject, "data_after_return"), "may be data");
	assert_fails_with(try_exits(&subject, "jump_into_instruction"), "middle of an instruction");
	assert_fails_with(try_exits(&subject, "misaligned"), "middle of an instruction");
	assert_fails_with(try_exits(&subject, "unknown_bytes"), "no known instruction");
	assert_fails_with(try_exits(&subject, "in_data"), "outside the file's code");

	AUTO_EXITS struct function_exits exits = { 0 };
	uint64_t function = address_of(&subject, "return_byte_in_operand");
	assert_ok(find_function_exits(subject.reader, function, &exits));
	assert_int_equal(arrlen(exits.returns), 1);
	assert_int_equal(exits.returns[0], function + 5);
}

TEST(a_cold_part_is_code_wherever_its_function_jumps_into_it)
{
	AUTO_SUBJECT struct subject subject = open_hazards();
	AUTO_EXITS struct function_exits exits = { 0 };
	assert_ok(find_function_exits(subject.reader, address_of(&subject, "with_cold_part"), &exits));
	assert_int_equal(arrlen(exits.returns), 3);
}

static void check_entry(const struct subject *subject, const char *name, unsigned needs, uint64_t offset_bytes,
                        uint32_t stack_bytes)
{
	struct function_entry entry;
	assert_ok(find_function_entry(subject->reader, address_of(subject, name), needs, &entry));
	assert_int_equal(entry.address - address_of(subject, name), offset_bytes);
	assert_int_equal(entry.stack_bytes, stack_bytes);
}

TEST(an_entry_is_the_cheapest_safe_instruction_that_still_has_what_is_needed)
{
	AUTO_SUBJECT struct subject subject = open_hazards();
	check_entry(&subject, "vector_first", 0, 9, 0);
	check_entry(&subject, "frame_first", 0, 8, 24);
	check_entry(&subject, "frame_first", NEEDS_STACK_POINTER, 0, 0);
	check_entry(&subject, "argument_overwritten", 0, 4, 0);
	check_entry(&subject, "argument_overwritten", NEEDS_ARGUMENTS, 0, 0);
	check_entry(&subject, "argument_overwritten", NEEDS_FIRST_ARGUMENT, 0, 0);
	check_entry(&subject, "third_overwritten", NEEDS_ARGUMENTS, 0, 0);
	check_entry(&subject, "third_overwritten", NEEDS_FIRST_ARGUMENT, 3, 0);
	check_entry(&subject, "loop_after_start", 0, 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_point_in_the_c_library_is_an_instruction_of_its_kind),
		cmocka_unit_test(code_that_cannot_be_read_with_certainty_is_refused),
		cmocka_unit_test(a_cold_part_is_code_wherever_its_function_jumps_into_it),
		cmocka_unit_test(an_entry_is_the_cheapest_safe_instruction_that_still_has_what_is_needed),
	};
	return RUN_TESTS(tests);
}
