#include <elf.h>
#include <fcntl.h>

#include "binary/elf/usdt.h"
#include "tests/support/process.h"

/* Indexes of registers in x86-64's struct pt_regs, as <sys/reg.h> numbers them. */
enum {
	R12 = 3,
	RBP = 4,
	R8 = 9,
	RAX = 10,
	RDX = 12,
	RDI = 14,
	RSP = 19
};

static ARRAY(struct usdt_probe) probes_of(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(binary_free) struct binary *binary = NULL;
	assert_ok(binary_open(fd, &binary));
	return usdt_read_probes(binary);
}

/* Builds a program with one probe, "shop:sale", at `instruction`. Its semaphore is in `section`, and holds 0x1234. */
static const char *build_with_probe(const char *flags, const char *instruction, const char *section)
{
	const char *source = text_of("int main(void) { __asm__(\"990: %s\\n"
	                             ".pushsection .note.stapsdt,\\\"\\\",%%note\\n.4byte 8, 992f-991f, 3\\n"
	                             ".asciz \\\"stapsdt\\\"\\n991: .8byte 990b, 0, 993f\\n"
	                             ".asciz \\\"shop\\\", \\\"sale\\\", \\\"-4@5\\\"\\n992: .balign 4\\n"
	                             ".section %s\\n.balign 2\\n993: .2byte 0x1234\\n.popsection\"); }\n",
	                             instruction, section);
	write_whole_file(scratch_path("probe.c"), source, strlen(source));
	run_ok("gcc %s -o %s %s", flags, scratch_path("probe"), scratch_path("probe.c"));
	return scratch_path("probe");
}

TEST(a_probe_has_the_address_that_readelf_shows_and_offsets_that_reach_its_bytes)
{
	const char *linkings[] = { "-pie -fPIE", "-no-pie" };
	for (size_t i = 0; i < COUNT_OF(linkings); i++) {
		const char *path = build_with_probe(linkings[i], "nop", ".data");
		AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = probes_of(path);
		const struct usdt_probe *probe = usdt_find_probe(probes, "shop", "sale");
		assert_non_null(probe);
		assert_null(usdt_find_probe(probes, "shop", "refund"));
		assert_string_equal(probe->arguments, "-4@5");
		const char *notes = run_ok("readelf -n %s", path).out;
		assert_contains(notes, text_of("Location: 0x%016lx", probe->address));
		assert_contains(notes, text_of("Semaphore: 0x%016lx", probe->semaphore_address));
		const char *file = read_whole_file(path, NULL);
		assert_memory_equal(file + probe->semaphore_file_offset, "\x34\x12", 2);
		assert_memory_equal(file + probe->file_offset, USDT_THIS_MACHINE == USDT_ARM64 ? "\x1f" : "\x90", 1);
	}
}

TEST(a_probe_that_could_harm_the_target_is_left_out)
{
	assert_null(probes_of(build_with_probe("", "ret", ".data")));
	assert_null(probes_of(build_with_probe("", "nop", ".rodata")));
}

/* Gives each segment that has `permission` another file offset. The result is a copy of the file, in scratch. */
static const char *with_segments_moved(const char *path, uint32_t permission, uint64_t file_offset)
{
	size_t size_bytes;
	char *bytes = (char *)read_whole_file(path, &size_bytes);
	const Elf64_Ehdr *header = (const void *)bytes;
	Elf64_Phdr *segments = (void *)(bytes + header->e_phoff);
	for (size_t i = 0; i < header->e_phnum; i++)
		if (segments[i].p_type == PT_LOAD && segments[i].p_flags & permission)
			segments[i].p_offset = file_offset;
	write_whole_file(scratch_path("moved"), bytes, size_bytes);
	return scratch_path("moved");
}

TEST(a_probe_whose_semaphore_lies_beyond_the_end_of_the_file_is_left_out)
{
	assert_null(probes_of(with_segments_moved(build_with_probe("", "nop", ".data"), PF_W, 1 << 30)));
}

static void expect(const char *arguments, size_t number, enum usdt_machine machine, struct usdt_argument expected)
{
	struct usdt_argument found;
	assert_ok(usdt_parse_argument(arguments, number, machine, &found));
	assert_int_equal(found.operand, expected.operand);
	assert_int_equal(found.size_bytes, expected.size_bytes);
	assert_int_equal(found.is_signed, expected.is_signed);
	assert_int_equal(found.base, expected.base);
	assert_int_equal(found.index, expected.index);
	assert_int_equal(found.scale, expected.scale);
	assert_int_equal(found.offset, expected.offset);
}

TEST(x86_arguments_are_registers_constants_or_memory)
{
	const char *all = "8@%rdi -4@%r12d 1@%al -2@$-7 8@-24(%rbp) 4@(%rsp) 8@16(%rax,%rdx,8) %r8";
	const struct usdt_argument expected[] = {
		{ USDT_REGISTER, 8, false, RDI, 0, 0, 0 },  { USDT_REGISTER, 4, true, R12, 0, 0, 0 },
		{ USDT_REGISTER, 1, false, RAX, 0, 0, 0 },  { USDT_CONSTANT, 2, true, 0, 0, 0, -7 },
		{ USDT_MEMORY, 8, false, RBP, 0, 0, -24 },  { USDT_MEMORY, 4, false, RSP, 0, 0, 0 },
		{ USDT_MEMORY, 8, false, RAX, RDX, 8, 16 }, { USDT_REGISTER, 8, false, R8, 0, 0, 0 },
	};
	assert_int_equal(usdt_count_arguments(all), COUNT_OF(expected));
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		expect(all, i, USDT_X86_64, expected[i]);
}

TEST(arm64_arguments_may_hold_spaces)
{
	const char *all = "8@x19 -4@[sp, 76] 8@[x0] -4@5 8@[x1, x2, lsl 3] 4@xzr 4@[x29, #-8]";
	const struct usdt_argument expected[] = {
		{ USDT_REGISTER, 8, false, 19, 0, 0, 0 }, { USDT_MEMORY, 4, true, 31, 0, 0, 76 },
		{ USDT_MEMORY, 8, false, 0, 0, 0, 0 },    { USDT_CONSTANT, 4, true, 0, 0, 0, 5 },
		{ USDT_MEMORY, 8, false, 1, 2, 8, 0 },    { USDT_CONSTANT, 4, false, 0, 0, 0, 0 },
		{ USDT_MEMORY, 4, false, 29, 0, 0, -8 },
	};
	assert_int_equal(usdt_count_arguments(all), COUNT_OF(expected));
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		expect(all, i, USDT_ARM64, expected[i]);
}

TEST(an_unsupported_argument_is_quoted_in_the_error)
{
	const char *refused[] = {
		"8@counter(%rip)", "8@8(%rip)", "8f@%xmm0", "3@%rax", "1@%ah", "8@(%rax,%rdx,3)", "8@"
	};
	struct usdt_argument argument;
	for (size_t i = 0; i < COUNT_OF(refused); i++)
		assert_fails_with(usdt_parse_argument(refused[i], 0, USDT_X86_64, &argument), refused[i]);
	assert_fails_with(usdt_parse_argument("8@x31", 0, USDT_ARM64, &argument), "8@x31");
	assert_fails_with(usdt_parse_argument("8@%rdi", 1, USDT_X86_64, &argument), "no argument 1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_probe_has_the_address_that_readelf_shows_and_offsets_that_reach_its_bytes),
		cmocka_unit_test(a_probe_that_could_harm_the_target_is_left_out),
		cmocka_unit_test(a_probe_whose_semaphore_lies_beyond_the_end_of_the_file_is_left_out),
		cmocka_unit_test(x86_arguments_are_registers_constants_or_memory),
		cmocka_unit_test(arm64_arguments_may_hold_spaces),
		cmocka_unit_test(an_unsupported_argument_is_quoted_in_the_error),
	};
	return RUN_TESTS(tests);
}
