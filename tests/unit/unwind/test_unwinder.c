/*
 * Tests the unwinder on synthetic stacks. Their frames belong to functions of this program that have explicit CFI
 * directives and are never executed.
 */
#include <fcntl.h>

#include "binary/elf/elf.h"
#include "tests/support/testing.h"
#include "unwind/machine.h"
#include "unwind/table.h"
#include "unwind/unwinder.h"

#if defined(__x86_64__)
#define CALL "call"
#define SP "7"
#define FP "6"
#define RETURN "16"
#define SAVED "3"
#else
#define CALL "bl"
#define SP "31"
#define FP "29"
#define RETURN "30"
#define SAVED "19"
#endif
#define SCRATCH "10"
enum {
	SCRATCH_NUMBER = 10
};

/* Defines a function with the given CFI and one call instruction. `in_NAME` is the return address of that call. */
#define FUNCTION(name, cfi)                                                                                            \
	extern const char in_##name[] __attribute__((visibility("hidden")));                                           \
	__asm__(".pushsection .text\n.cfi_startproc\n" cfi "\n1: " CALL " 1b\nin_" #name ": nop\n"                     \
	        ".cfi_endproc\n.popsection")

#define FRAME_ON(number, size) ".cfi_def_cfa " number ", " #size "; .cfi_offset " RETURN ", -8;"

FUNCTION(root, FRAME_ON(SP, 16) ".cfi_undefined " RETURN);
FUNCTION(plain, FRAME_ON(SP, 16));
FUNCTION(huge, FRAME_ON(SP, 400000) ".cfi_offset " SAVED ", -400000");
FUNCTION(with_record, FRAME_ON(SP, 32) ".cfi_offset " FP ", -16");
FUNCTION(on_scratch, FRAME_ON(SCRATCH, 8));
FUNCTION(on_saved, FRAME_ON(SAVED, 8));
FUNCTION(frameless, FRAME_ON(SP, 0));
FUNCTION(keeps_return, FRAME_ON(SP, 16) ".cfi_same_value " RETURN);
/* The CFA expression of this function loops forever. It is DW_CFA_def_cfa_expression with DW_OP_skip -3. */
FUNCTION(endless, FRAME_ON(SP, 16) ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff");

enum {
	STACK = 0x7000000,
	STACK_WORDS = 60000,
	JIT = 0x1000,
	FRAME_LIMIT = 100
};

static struct {
	struct binary *binary;
	struct code_region native, jit;
	struct unwinder *unwinder;
	uint64_t words[STACK_WORDS];
	struct stack_piece piece;
	struct snapshot snapshot;
} fixture;

static const struct code_region *find_code(void *native, uint64_t address)
{
	const struct code_region *regions[] = { native, &fixture.jit };
	for (size_t i = 0; i < COUNT_OF(regions); i++)
		if (address >= regions[i]->start && address < regions[i]->end)
			return regions[i];
	return NULL;
}

static int set_up(__attribute__((unused)) void **state)
{
	extern const char __ehdr_start[], etext[];
	memset(&fixture, 0, sizeof(fixture));
	AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	assert_ok(binary_open(fd, &fixture.binary));
	uint64_t base = (uintptr_t)__ehdr_start;
	bool is_relocated = ((const Elf64_Ehdr *)__ehdr_start)->e_type == ET_DYN;
	fixture.native = (struct code_region){ .start = base,
		                               .end = (uintptr_t)etext,
		                               .bias = is_relocated ? base : 0,
		                               .table = unwind_table_create(fixture.binary) };
	fixture.jit = (struct code_region){ .start = JIT, .end = 2 * JIT };
	fixture.unwinder = unwinder_create(FRAME_LIMIT);
	fixture.piece = (struct stack_piece){ STACK, sizeof(fixture.words), (const uint8_t *)fixture.words };
	fixture.snapshot =
		(struct snapshot){ .registers[REGISTER_SP] = STACK, .pieces = &fixture.piece, .piece_count = 1 };
	return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
	unwinder_free(fixture.unwinder);
	unwind_table_free(fixture.native.table);
	unwind_table_free(fixture.jit.table);
	binary_free(fixture.binary);
	return 0;
}

#define AT(name) ((uint64_t)(uintptr_t)in_##name)
#define SLOT(index) (STACK + WORD_BYTES * (uint64_t)(index))

static struct unwound_stack unwind_from(uint64_t pc)
{
	fixture.snapshot.pc = pc;
	return unwinder_run(fixture.unwinder, &fixture.snapshot, find_code, &fixture.native);
}

/*
 * Unwinds from addresses[0], and checks that the frames are `addresses`. It unwinds twice, so that the rules come first
 * from the table and then from the unwinder's cache.
 */
static void expect_stack(bool complete, const uint64_t *addresses, size_t count)
{
	for (int round = 0; round < 2; round++) {
		struct unwound_stack stack = unwind_from(addresses[0]);
		assert_int_equal(stack.count, count);
		assert_int_equal(stack.complete, complete);
		for (size_t i = 0; i < count; i++)
			assert_int_equal(stack.frames[i].address, addresses[i] - (i > 0));
	}
}

#define EXPECT_STACK(complete, ...)                                                                                    \
	expect_stack(complete, (uint64_t[]){ __VA_ARGS__ }, COUNT_OF(((uint64_t[]){ __VA_ARGS__ })))
#define EXPECT_COMPLETE(...) EXPECT_STACK(true, __VA_ARGS__)
#define EXPECT_TRUNCATED(...) EXPECT_STACK(false, __VA_ARGS__)

TEST(a_frame_may_be_huge_and_its_caller_based_on_a_register_that_it_saved)
{
	fixture.words[0] = SLOT(55000);
	fixture.words[49999] = AT(on_saved);
	fixture.words[55000] = AT(root);
	EXPECT_COMPLETE(AT(huge), AT(on_saved), AT(root));
}

TEST(each_frame_has_its_stack_pointer)
{
	fixture.words[1] = AT(with_record);
	fixture.words[5] = AT(root);
	struct unwound_stack stack = unwind_from(AT(plain));
	assert_int_equal(stack.count, 3);
	assert_int_equal(stack.frames[0].sp, SLOT(0));
	assert_int_equal(stack.frames[1].sp, SLOT(2));
	assert_int_equal(stack.frames[2].sp, SLOT(6));
}

TEST(a_return_address_that_a_probe_replaced_is_found_in_its_section)
{
	/* The first entry is stale, as if a longjmp had left it behind. */
	const struct replaced_return returns[] = { { SLOT(1), AT(plain) }, { SLOT(2), AT(root) } };
	const struct snapshot_section sections[] = { { SECTION_REPLACED_RETURNS + 1, 0, NULL },
		                                     { SECTION_REPLACED_RETURNS, sizeof(returns), returns } };
	fixture.words[1] = fixture.snapshot.return_trampoline = 0x7fff0000;
	EXPECT_TRUNCATED(AT(plain));
	fixture.snapshot.sections = sections;
	fixture.snapshot.section_count = COUNT_OF(sections);
	EXPECT_COMPLETE(AT(plain), AT(root));
}

#ifdef __x86_64__
TEST(a_thread_that_leaves_the_return_trampoline_is_back_in_its_caller)
{
	/* The offsets in the trampoline after its system call, after `pop %r11` and after `pop %rcx`. */
	const uint64_t offsets[] = { 13, 15, 16 };
	fixture.snapshot.return_trampoline = JIT;
	fixture.words[2] = AT(plain);
	fixture.words[4] = AT(root);
	for (size_t popped = 0; popped < COUNT_OF(offsets); popped++) {
		fixture.snapshot.registers[REGISTER_SP] = SLOT(popped);
		struct unwound_stack stack = unwind_from(JIT + offsets[popped]);
		assert_true(stack.complete);
		assert_int_equal(stack.count, 2);
		assert_int_equal(stack.frames[0].address, AT(plain));
	}
}
#endif

TEST(a_scratch_register_is_known_only_in_the_leaf)
{
	fixture.snapshot.registers[SCRATCH_NUMBER] = SLOT(10);
	fixture.words[1] = AT(on_scratch);
	fixture.words[10] = AT(root);
	EXPECT_COMPLETE(AT(on_scratch), AT(root));
	EXPECT_TRUNCATED(AT(plain), AT(on_scratch));
}

TEST(stacks_pass_between_native_and_jit_code)
{
	fixture.snapshot.registers[REGISTER_FP] = SLOT(10);
	fixture.words[1] = JIT + 1;
	memcpy(&fixture.words[10], (uint64_t[]){ SLOT(20), JIT + 2 }, 16);
	memcpy(&fixture.words[20], (uint64_t[]){ SLOT(24), AT(with_record) }, 16);
	memcpy(&fixture.words[24], (uint64_t[]){ 0, AT(root) }, 16);
	EXPECT_COMPLETE(AT(plain), JIT + 1, JIT + 2, AT(with_record), AT(root));
}

TEST(a_stack_that_ends_with_its_frame_pointer_chain_is_truncated)
{
	fixture.snapshot.registers[REGISTER_FP] = SLOT(10);
	fixture.words[11] = JIT + 2;
	EXPECT_TRUNCATED(JIT + 1, JIT + 2);
}

/*
 * The leaf has no frame record. Following the frame pointer alone would skip the leaf's caller, and give a stack that
 * wrongly looks complete.
 */
TEST(a_frame_pointer_chain_stops_at_code_whose_rules_are_not_loaded)
{
	fixture.snapshot.has_only_frame_records = true;
	fixture.snapshot.registers[REGISTER_FP] = SLOT(4);
	fixture.words[1] = AT(with_record);
	fixture.words[5] = AT(root);
	/* The leaf is in a second mapping of this program. */
	const uint64_t leaf = JIT + 16;
	fixture.jit.bias = leaf - (AT(plain) - fixture.native.bias);

	fixture.jit.table = unwind_table_create(NULL);
	EXPECT_TRUNCATED(leaf);
	unwind_table_free(fixture.jit.table);

	struct unwind_table *table = fixture.jit.table = unwind_table_create(fixture.binary);
	unwind_table_load_on_request(table);
	EXPECT_TRUNCATED(leaf);
	while (unwind_table_lacks_data(table)) {
		unwind_table_load(table);
		unwind_from(leaf);
	}
	EXPECT_COMPLETE(leaf, AT(with_record), AT(root));
}

TEST(a_word_that_is_not_a_return_address_adds_no_frame)
{
	const uint64_t words[] = { 0, SLOT(3), (uintptr_t)set_up, AT(plain) + 1, UINT64_MAX };
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		fixture.words[1] = words[i];
		EXPECT_TRUNCATED(AT(plain));
	}
	assert_int_equal(unwind_from(1).count, 0);
}

TEST(a_stack_ends_where_its_copy_does)
{
	fixture.words[1] = AT(plain);
	fixture.words[3] = AT(root);
	fixture.piece.size_bytes = 32;
	EXPECT_COMPLETE(AT(plain), AT(plain), AT(root));
	fixture.piece.size_bytes = 31;
	EXPECT_TRUNCATED(AT(plain), AT(plain));
}

TEST(a_stack_is_complete_at_the_frame_limit_and_truncated_past_it)
{
	for (size_t depth = FRAME_LIMIT; depth <= FRAME_LIMIT + 1; depth++) {
		for (size_t i = 1; i < depth; i++)
			fixture.words[2 * i - 1] = i < depth - 1 ? AT(plain) : AT(root);
		struct unwound_stack stack = unwind_from(AT(plain));
		assert_int_equal(stack.count, FRAME_LIMIT);
		assert_int_equal(stack.complete, depth == FRAME_LIMIT);
	}
}

TEST(unwinding_stops_at_once_in_a_loop)
{
	fixture.snapshot.registers[REGISTER_FP] = SLOT(10);
	memcpy(&fixture.words[10], (uint64_t[]){ SLOT(10), JIT + 2 }, 16);
	EXPECT_TRUNCATED(JIT + 1, JIT + 2);

	fixture.words[1] = AT(frameless);
	EXPECT_TRUNCATED(AT(plain), AT(frameless));
	fixture.words[1] = AT(keeps_return);
	EXPECT_TRUNCATED(AT(plain), AT(keeps_return));
	EXPECT_TRUNCATED(AT(endless));
}

static void fill_at_random(unsigned *seed)
{
	const uint64_t callers[] = { AT(plain), AT(with_record), AT(on_saved), AT(frameless), JIT + 1 };
	for (size_t i = 0; i < 64; i++) {
		unsigned choice = rand_r(seed) % (2 * COUNT_OF(callers));
		fixture.words[i] = choice < COUNT_OF(callers) ? callers[choice] : SLOT(rand_r(seed) % 64);
	}
	for (size_t number = 0; number < SNAPSHOT_REGISTER_COUNT; number++)
		fixture.snapshot.registers[number] = SLOT(rand_r(seed) % 64);
}

static void unwind_at_random(unsigned *seed, unsigned count)
{
	while (count--) {
		fill_at_random(seed);
		uint64_t pc = fixture.native.start + rand_r(seed) % (fixture.native.end - fixture.native.start);
		/* Each frame except the leaf uses up at least one of the 64 random words. */
		assert_in_range(unwind_from(pc).count, 1, 65);
	}
}

TEST(unwinding_random_stacks_from_random_addresses_terminates)
{
	unsigned seed = 1;
	unwind_at_random(&seed, 50000);
}

TEST(unwinding_with_damaged_cfi_terminates)
{
	size_t size_bytes;
	const char *original = read_whole_file("/proc/self/exe", &size_bytes);
	AUTO(elf_end) Elf *elf = binary_elf(fixture.binary);
	GElf_Shdr first, last;
	assert_true(elf_find_section(elf, ".eh_frame_hdr", &first) && elf_find_section(elf, ".eh_frame", &last));

	struct unwind_table *intact = fixture.native.table;
	for (unsigned round = 0, seed = 1; round < 30; round++) {
		AUTO_FREE char *bytes = memcpy(allocate(size_bytes, 1), original, size_bytes);
		for (unsigned i = 0; i < 200; i++)
			bytes[first.sh_offset + rand_r(&seed) % (last.sh_offset + last.sh_size - first.sh_offset)] =
				(char)rand_r(&seed);
		AUTO(binary_free) struct binary *damaged = NULL;
		assert_ok(binary_from_bytes(bytes, size_bytes, &damaged));
		fixture.native.table = unwind_table_create(damaged);
		unwind_at_random(&seed, 500);
		unwind_table_free(fixture.native.table);
	}
	fixture.native.table = intact;
}

TEST(a_new_table_does_not_inherit_the_rules_of_a_freed_one)
{
	fixture.words[1] = AT(root);
	EXPECT_COMPLETE(AT(plain), AT(root));
	AUTO(binary_free) struct binary *other = NULL;
	assert_ok(binary_open_vdso(&other));
	unwind_table_free(fixture.native.table);
	fixture.native.table = unwind_table_create(other);
	assert_false(unwind_from(AT(plain)).complete);
}

/* Unwinds from every 64th address of this program, and adds the numbers of frames to `*total`. */
static void *count_frames(void *total)
{
	struct unwinder *unwinder = unwinder_create(FRAME_LIMIT);
	struct snapshot snapshot = fixture.snapshot;
	for (snapshot.pc = fixture.native.start; snapshot.pc < fixture.native.end; snapshot.pc += 64)
		*(size_t *)total += unwinder_run(unwinder, &snapshot, find_code, &fixture.native).count;
	unwinder_free(unwinder);
	return NULL;
}

TEST(threads_share_a_table)
{
	fill_at_random(&(unsigned){ 1 });
	pthread_t threads[3];
	size_t totals[3] = { 0 }, alone = 0;
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, count_frames, &totals[i]), 0);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	count_frames(&alone);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		assert_int_equal(totals[i], alone);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(a_frame_may_be_huge_and_its_caller_based_on_a_register_that_it_saved),
		WITH_FIXTURE(each_frame_has_its_stack_pointer),
		WITH_FIXTURE(a_return_address_that_a_probe_replaced_is_found_in_its_section),
#ifdef __x86_64__
		WITH_FIXTURE(a_thread_that_leaves_the_return_trampoline_is_back_in_its_caller),
#endif
		WITH_FIXTURE(a_scratch_register_is_known_only_in_the_leaf),
		WITH_FIXTURE(stacks_pass_between_native_and_jit_code),
		WITH_FIXTURE(a_stack_that_ends_with_its_frame_pointer_chain_is_truncated),
		WITH_FIXTURE(a_frame_pointer_chain_stops_at_code_whose_rules_are_not_loaded),
		WITH_FIXTURE(a_word_that_is_not_a_return_address_adds_no_frame),
		WITH_FIXTURE(a_stack_ends_where_its_copy_does),
		WITH_FIXTURE(a_stack_is_complete_at_the_frame_limit_and_truncated_past_it),
		WITH_FIXTURE(unwinding_stops_at_once_in_a_loop),
		WITH_FIXTURE(unwinding_random_stacks_from_random_addresses_terminates),
		WITH_FIXTURE(unwinding_with_damaged_cfi_terminates),
		WITH_FIXTURE(a_new_table_does_not_inherit_the_rules_of_a_freed_one),
		WITH_FIXTURE(threads_share_a_table),
	};
	return RUN_TESTS(tests);
}
