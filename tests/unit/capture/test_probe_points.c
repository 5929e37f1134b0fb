/*
 * Checks the instructions that are chosen for uprobes: in the C library against objdump, and in hazards.S, whose
 * functions are written to mislead.
 */
#include <dlfcn.h>
#include <inttypes.h>

#include "base/map.h"
#include "binary/function_list.h"
#include "capture/uprobes/probe_points.h"
#include "tests/support/binaries.h"

struct tested_file {
	struct binary *binary;
	struct function_list functions;
	struct code_reader *reader;
};

static struct tested_file open_tested_file(const char *path)
{
	struct tested_file file = { .binary = open_binary(path) };
	function_list_init(&file.functions, file.binary);
	file.reader = code_reader_create(file.binary, file.functions.all);
	return file;
}

static void close_tested_file(struct tested_file *file)
{
	code_reader_free(file->reader);
	function_list_deinit(&file->functions);
	binary_free(file->binary);
}

#define AUTO_TESTED_FILE __attribute__((cleanup(close_tested_file)))

struct listed_instruction {
	uint64_t key;
	/* Whether it is a return instruction. The key is its address. */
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
	AUTO_TESTED_FILE struct tested_file file = open_tested_file(path);
	MAP(struct listed_instruction) listed = disassemble(path);
	size_t refused = 0;
	FOR_EACH(function, file.functions.all) {
		struct function_entry entry;
		AUTO_EXITS struct function_exits exits = { 0 };
		struct error *error = error_first(find_function_entry(file.reader, function->address, 0, &entry),
		                                  find_function_exits(file.reader, function->address, &exits));
		refused += error != NULL;
		if (!error && !map_contains(listed, entry.address))
			fail_msg("%s begins at %#" PRIx64 ", which is no instruction", function->name, entry.address);
		error_free(error);
		FOR_EACH(address, exits.returns)
			if (!map_get(listed, *address))
				fail_msg("%s does not return at %#" PRIx64, function->name, *address);
		FOR_EACH(address, exits.tail_calls)
			assert_true(map_contains(listed, *address));
	}
	map_free(listed);
	assert_true(arrlen(file.functions.all) > 500);
	assert_between((double)refused / (double)arrlen(file.functions.all), 0, 0.01);
}

TEST(every_point_in_the_c_library_is_an_instruction_of_its_kind)
{
	Dl_info library;
	assert_true(dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &library));
	/* Set $PROBE_POINTS_FILE to check another file instead. */
	check_against_objdump(getenv("PROBE_POINTS_FILE") ?: library.dli_fname);
}

static struct tested_file open_hazards(void)
{
#ifndef __x86_64__
	skip();
#endif
	run_ok("cc -shared -nostdlib -Wl,-Bsymbolic -o %s tests/workloads/probes/hazards.S",
	       scratch_path("hazards.so"));
	return open_tested_file(scratch_path("hazards.so"));
}

static uint64_t address_of(const struct tested_file *file, const char *name)
{
	return function_list_symbol(&file->functions, name)->address;
}

static struct error *try_exits(const struct tested_file *file, const char *name)
{
	AUTO_EXITS struct function_exits exits = { 0 };
	return find_function_exits(file->reader, address_of(file, name), &exits);
}

TEST(code_that_cannot_be_read_with_certainty_is_refused)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	assert_fails_with(try_exits(&file, "data_after_return"), "may be data");
	assert_fails_with(try_exits(&file, "jump_into_instruction"), "middle of an instruction");
	assert_fails_with(try_exits(&file, "misaligned"), "middle of an instruction");
	assert_fails_with(try_exits(&file, "unknown_bytes"), "no known instruction");
	assert_fails_with(try_exits(&file, "in_data"), "outside the file's code");

	AUTO_EXITS struct function_exits exits = { 0 };
	uint64_t function = address_of(&file, "return_byte_in_operand");
	assert_ok(find_function_exits(file.reader, function, &exits));
	assert_int_equal(arrlen(exits.returns), 1);
	assert_int_equal(exits.returns[0], function + 5);
}

TEST(a_cold_part_is_code_wherever_its_function_jumps_into_it)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	AUTO_EXITS struct function_exits exits = { 0 };
	assert_ok(find_function_exits(file.reader, address_of(&file, "with_cold_part"), &exits));
	assert_int_equal(arrlen(exits.returns), 3);
}

static void check_entry(const struct tested_file *file, const char *name, unsigned needs, uint64_t offset_bytes,
                        uint32_t stack_bytes)
{
	struct function_entry entry;
	assert_ok(find_function_entry(file->reader, address_of(file, name), needs, &entry));
	assert_int_equal(entry.address - address_of(file, name), offset_bytes);
	assert_int_equal(entry.stack_bytes, stack_bytes);
}

TEST(an_entry_is_the_cheapest_safe_instruction_that_still_has_what_is_needed)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	check_entry(&file, "vector_first", 0, 9, 0);
	check_entry(&file, "frame_first", 0, 8, 24);
	check_entry(&file, "frame_first", NEEDS_STACK_POINTER, 0, 0);
	check_entry(&file, "argument_overwritten", 0, 4, 0);
	check_entry(&file, "argument_overwritten", NEEDS_ARGUMENTS, 0, 0);
	check_entry(&file, "argument_overwritten", NEEDS_FIRST_ARGUMENT, 0, 0);
	check_entry(&file, "third_overwritten", NEEDS_ARGUMENTS, 0, 0);
	check_entry(&file, "third_overwritten", NEEDS_FIRST_ARGUMENT, 3, 0);
	check_entry(&file, "loop_after_start", 0, 0, 0);
}

TEST(an_entry_probe_comes_before_any_instruction_that_can_take_long)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	check_entry(&file, "system_call_first", 0, 0, 0);
	check_entry(&file, "copy_first", 0, 0, 0);
}

static void check_only_return(const struct tested_file *file, const char *name, uint64_t offset_bytes)
{
	AUTO_EXITS struct function_exits exits = { 0 };
	assert_ok(find_function_exits(file->reader, address_of(file, name), &exits));
	assert_int_equal(arrlen(exits.returns), 1);
	assert_int_equal(exits.returns[0] - address_of(file, name), offset_bytes);
}

TEST(returns_are_found_around_instructions_of_unusual_length)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	check_only_return(&file, "short_absolute_address", 6);
	check_only_return(&file, "two_immediates", 6);
	check_only_return(&file, "amd_vector_first", 6);
	check_only_return(&file, "sanitizer_trap", 2);
}

TEST(an_entry_probe_knows_the_depth_of_the_stack)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	check_entry(&file, "frame_by_enter", 0, 4, 24);
	check_entry(&file, "stack_pointer_exchanged", 0, 0, 0);
}

static size_t count_tail_calls(const struct tested_file *file, const char *name)
{
	AUTO_EXITS struct function_exits exits = { 0 };
	assert_ok(find_function_exits(file->reader, address_of(file, name), &exits));
	return arrlenu(exits.tail_calls);
}

TEST(an_indirect_jump_is_a_tail_call_unless_its_destination_is_a_sum)
{
	AUTO_TESTED_FILE struct tested_file file = open_hazards();
	assert_int_equal(count_tail_calls(&file, "switch_jump"), 0);
	assert_int_equal(count_tail_calls(&file, "pointer_replaces_sum"), 1);
}

static void check_cost(const char *assembly, const char *bytes, size_t size_bytes, enum probe_cost expected)
{
	struct probe_instruction instruction = probe_instruction_decode(
		(struct code){ .at = (const uint8_t *)bytes, .after_bytes = size_bytes }, NULL);
	if (instruction.size_bytes != size_bytes || instruction.cost != expected)
		fail_msg("`%s` has %u bytes and cost %d", assembly, instruction.size_bytes, instruction.cost);
}

#define CHECK_COST(assembly, bytes, expected) check_cost(assembly, bytes, sizeof(bytes) - 1, expected)

TEST(instructions_that_the_kernel_refuses_or_mishandles_are_never_probed)
{
#ifndef __x86_64__
	skip();
#endif
	CHECK_COST("lock incl (%rdi)", "\xf0\xff\x07", PROBE_NEVER);
	CHECK_COST("cs nopw (%rax)", "\x66\x2e\x0f\x1f\x40\x00", PROBE_NEVER);
	CHECK_COST("notrack jmp *%rax", "\x3e\xff\xe0", PROBE_NEVER);
	CHECK_COST("data16 data16 rex.W call", "\x66\x66\x48\xe8\0\0\0\0", PROBE_NEVER);
	CHECK_COST("vzeroupper", "\xc5\xf8\x77", PROBE_NEVER);
	CHECK_COST("vpbroadcastb %esi, %ymm16", "\x62\xe2\x7d\x28\x7a\xc6", PROBE_NEVER);
	CHECK_COST("vprotd $1, %xmm1, %xmm2", "\x8f\xe8\x78\xc2\xd1\x01", PROBE_NEVER);
	CHECK_COST("extrq $1, $2, %xmm0", "\x66\x0f\x78\xc0\x02\x01", PROBE_NEVER);
	CHECK_COST("nopl 0(%rax,%rax)", "\x0f\x1f\x44\0\0", PROBE_NEVER);
	CHECK_COST("syscall", "\x0f\x05", PROBE_NEVER);
	CHECK_COST("ud2", "\x0f\x0b", PROBE_NEVER);
	CHECK_COST("int3", "\xcc", PROBE_NEVER);
	CHECK_COST("int1", "\xf1", PROBE_NEVER);
	CHECK_COST("hlt", "\xf4", PROBE_NEVER);
	CHECK_COST("pushf", "\x9c", PROBE_NEVER);
	CHECK_COST("mov %eax, %ss", "\x8e\xd0", PROBE_NEVER);
	CHECK_COST("in (%dx), %al", "\xec", PROBE_NEVER);
	CHECK_COST("jrcxz", "\xe3\0", PROBE_NEVER);
	CHECK_COST("xbegin", "\xc7\xf8\0\0\0\0", PROBE_NEVER);
	CHECK_COST("lcall *(%rax)", "\xff\x18", PROBE_NEVER);

	CHECK_COST("mov %fs:(%rax), %rax", "\x64\x48\x8b\0", PROBE_STEPPED);
	CHECK_COST("repz ret", "\xf3\xc3", PROBE_STEPPED);
	CHECK_COST("push %r15", "\x41\x57", PROBE_EMULATED);
	CHECK_COST("jne", "\x0f\x85\0\0\0\0", PROBE_EMULATED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_point_in_the_c_library_is_an_instruction_of_its_kind),
		cmocka_unit_test(code_that_cannot_be_read_with_certainty_is_refused),
		cmocka_unit_test(a_cold_part_is_code_wherever_its_function_jumps_into_it),
		cmocka_unit_test(an_entry_is_the_cheapest_safe_instruction_that_still_has_what_is_needed),
		cmocka_unit_test(an_entry_probe_comes_before_any_instruction_that_can_take_long),
		cmocka_unit_test(returns_are_found_around_instructions_of_unusual_length),
		cmocka_unit_test(an_entry_probe_knows_the_depth_of_the_stack),
		cmocka_unit_test(an_indirect_jump_is_a_tail_call_unless_its_destination_is_a_sum),
		cmocka_unit_test(instructions_that_the_kernel_refuses_or_mishandles_are_never_probed),
	};
	return RUN_TESTS(tests);
}
