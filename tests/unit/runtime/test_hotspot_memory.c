/* Tests the HotSpot support against a made-up JVM, whose memory is a block of this program's. */
#include "base/memory.h"
#include "runtime/hotspot/objects.h"
#include "runtime/hotspot/step.h"
#include "runtime/hotspot/threads.h"
#include "tests/support/testing.h"

enum {
	BASE = 0x100000,
	MEMORY_BYTES = 1 << 16,
	/* Where the test's objects are. */
	FIELD_TABLE = BASE + 0x100,
	TEXTS = BASE + 0x400,
	VARIABLES = BASE + 0x800,
	METHOD = BASE + 0x1000,
	CONSTANT_PART = BASE + 0x1100,
	POOL = BASE + 0x1200,
	CLASS = BASE + 0x1300,
	SYMBOLS = BASE + 0x2000,
	HEAP = BASE + 0x3000,
};

static uint8_t memory[MEMORY_BYTES];
static uint64_t clock_ns;

static void read_memory(__attribute__((unused)) void *context, struct memory_range *ranges, size_t count)
{
	for (struct memory_range *range = ranges; range < ranges + count; range++) {
		uint64_t offset = range->address - BASE;
		range->is_read = offset < MEMORY_BYTES && range->size_bytes <= MEMORY_BYTES - offset;
		if (range->is_read && range->size_bytes)
			memcpy(range->to, memory + offset, range->size_bytes);
	}
}

static uint64_t now_ns(void)
{
	return ++clock_ns;
}

static void put(uint64_t address, uint64_t value, size_t size_bytes)
{
	memcpy(memory + (address - BASE), &value, size_bytes);
}

static uint64_t put_text(uint64_t address, const char *text)
{
	memcpy(memory + (address - BASE), text, strlen(text) + 1);
	return address;
}

static uint64_t put_symbol(uint64_t address, const char *text)
{
	put(address, strlen(text), 2);
	return put_text(address + 2, text) - 2;
}

static struct runtime_host create_host(void)
{
	struct runtime_host host = { .reader = { NULL, read_memory, now_ns }, .names = frame_names_create() };
	memset(memory, 0, sizeof(memory));
	runtime_host_start_stack(&host);
	return host;
}

static void free_host(struct runtime_host *host)
{
	symbolizer_free(frame_names_symbolizer(host->names));
	runtime_host_deinit(host);
}

/* Makes tables that describe only the version and the heap. */
static enum layout_status read_layout_of(struct runtime_host *host, unsigned version, uint64_t heap)
{
	static const char *const NAMES[][2] = { { "Abstract_VM_Version", "_vm_major_version" },
		                                { "Universe", "_collectedHeap" } };
	for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
		uint64_t row = FIELD_TABLE + 48 * i;
		put(row, put_text(TEXTS + 128 * i, NAMES[i][0]), 8);
		put(row + 8, put_text(TEXTS + 128 * i + 64, NAMES[i][1]), 8);
		put(row + 24, 1, 4);
		put(row + 40, VARIABLES + 8 * i, 8);
	}
	put(BASE, FIELD_TABLE, 8);
	put(VARIABLES, version, 4);
	put(VARIABLES + 8, heap, 8);
	struct vm_layout layout;
	return vm_layout_read(host, (struct vm_tables){ BASE, BASE + 8 }, &layout);
}

TEST(an_unknown_version_or_a_missing_field_gives_a_notice_once_the_jvm_has_started)
{
	struct runtime_host host = create_host();
	assert_int_equal(read_layout_of(&host, 17, 0), LAYOUT_NOT_YET);
	assert_int_equal(arrlen(host.notices.lines), 0);
	assert_int_equal(read_layout_of(&host, 99, HEAP), LAYOUT_UNSUPPORTED);
	assert_int_equal(read_layout_of(&host, 17, HEAP), LAYOUT_UNSUPPORTED);
	assert_int_equal(arrlen(host.notices.lines), 2);
	assert_contains(host.notices.lines[0], "HotSpot (99) is not supported");
	assert_contains(host.notices.lines[1], "does not describe CollectedHeap::_total_collections");
	free_host(&host);
}

/* Puts a class with one method at the same addresses as any earlier one. */
static void load_class(const char *name)
{
	put(METHOD, CONSTANT_PART, 8);
	put(CONSTANT_PART + 8, POOL, 8);
	put(CONSTANT_PART + 16, 1, 2);
	put(CONSTANT_PART + 18, 2, 2);
	put(POOL, CLASS, 8);
	put(POOL + 24, put_symbol(SYMBOLS, "run"), 8);
	put(POOL + 32, put_symbol(SYMBOLS + 0x100, "()V"), 8);
	put(CLASS + 8, put_symbol(SYMBOLS + 0x200, name), 8);
}

static const char *name_at(struct methods *methods, struct vm *vm, uint64_t sample_ns)
{
	vm->sample_ns = sample_ns;
	vm_counters_update(&vm->counters, vm->host, &vm->layout);
	const struct method *method = methods_find(methods, vm, METHOD);
	return method ? method->name : "unknown";
}

TEST(a_method_that_takes_the_place_of_another_does_not_name_earlier_samples)
{
	struct runtime_host host = create_host();
	struct vm vm = { .host = &host,
		         .layout = { .collected_heap = VARIABLES,
		                     .constant_part_size = 32,
		                     .constant_part_pool = 8,
		                     .constant_part_name = 16,
		                     .constant_part_signature = 18,
		                     .pool_size = 16,
		                     .pool_source_file = 8,
		                     .class_name = 8,
		                     .symbol_body = 2 } };
	struct methods methods = { 0 };
	uint64_t collection_count = 0;
	put(VARIABLES, HEAP, 8);
	load_class("First");
	assert_string_equal(name_at(&methods, &vm, now_ns()), "First.run");

	/* The class is unloaded after a sample, but its memory is still intact when that sample is handled. */
	uint64_t sample_ns = now_ns();
	put(HEAP, ++collection_count, 4);
	assert_string_equal(name_at(&methods, &vm, sample_ns), "First.run");
	load_class("Second");
	assert_string_equal(name_at(&methods, &vm, now_ns()), "Second.run");

	sample_ns = now_ns();
	put(HEAP, ++collection_count, 4);
	load_class("Third");
	assert_string_equal(name_at(&methods, &vm, sample_ns), "unknown");
	assert_string_equal(name_at(&methods, &vm, now_ns()), "Third.run");

	/* Another class comes and goes, and then one of the known name is there again. */
	put(HEAP, ++collection_count, 4);
	sample_ns = now_ns();
	put(HEAP, ++collection_count, 4);
	assert_string_equal(name_at(&methods, &vm, sample_ns), "unknown");

	/* The same, but the known class was already unloaded when it was last read. */
	sample_ns = now_ns();
	put(HEAP, ++collection_count, 4);
	name_at(&methods, &vm, sample_ns);
	sample_ns = now_ns();
	put(HEAP, ++collection_count, 4);
	assert_string_equal(name_at(&methods, &vm, sample_ns), "unknown");
	methods_deinit(&methods);
	vm_counters_deinit(&vm.counters);

	/* A class is replaced between a sample and the first look at the JVM, as after attaching. */
	methods = (struct methods){ 0 };
	vm.counters = (struct vm_counters){ 0 };
	sample_ns = now_ns();
	put(HEAP, ++collection_count, 4);
	load_class("Fourth");
	assert_string_equal(name_at(&methods, &vm, sample_ns), "unknown");
	assert_string_equal(name_at(&methods, &vm, now_ns()), "Fourth.run");
	methods_deinit(&methods);
	vm_counters_deinit(&vm.counters);
	free_host(&host);
}

static uint64_t next_random(void)
{
	static uint64_t state = 1;
	state = state * 6364136223846793005 + 1442695040888963407;
	return state >> 33;
}

/* Mostly pointers into the memory and small numbers, which lead further than random bits would. */
static uint64_t plausible_word(void)
{
	uint64_t number = next_random();
	switch (next_random() % 8) {
	case 0:
		return number << 40 | next_random();
	case 1:
		return number % 64 | next_random() % 1024 << 32;
	case 2:
		return number % 4096 | next_random() % 4 << 32;
	case 3:
		return TEXTS + number % 4 * 16;
	default:
		return BASE + number % MEMORY_BYTES / 8 * 8;
	}
}

static void scramble(struct vm_code *code)
{
	static const char *const BLOB_NAMES[] = { "nmethod", "Interpreter", "StubRoutines", "vtable chunks" };
	for (size_t offset = 0; offset < MEMORY_BYTES; offset += 8)
		put(BASE + offset, plausible_word(), 8);
	for (size_t i = 0; i < COUNT_OF(BLOB_NAMES); i++)
		put_text(TEXTS + 16 * i, BLOB_NAMES[i]);
	struct vm_layout *layout = &code->vm.layout;
	layout->version = 11 + next_random() % 15;
#define SCRAMBLE(member, ...) layout->member = next_random() % 16 ? next_random() % 16 * 8 : plausible_word();
	VM_LAYOUT_MEMBERS(SCRAMBLE)
	layout->nmethod_size = 128;
	layout->collected_heap = VARIABLES;
	layout->counters_start = VARIABLES + 8;
	layout->counters_top = VARIABLES + 16;
	layout->interpreter_queue = VARIABLES + 24;
	layout->thread_list = VARIABLES + 32;
	layout->call_stub_return = BASE + MEMORY_BYTES / 2;
	struct code_heap heap = { BASE, BASE + MEMORY_BYTES, BASE + next_random() % 1000, 7 };
	arrput(code->blobs.heaps, heap);
}

/* Returns whether the pc was taken to lie in a blob. */
static bool step_at_random(struct vm_code *code)
{
	struct stack_piece piece = { BASE, MEMORY_BYTES, memory };
	struct snapshot snapshot = { .pieces = &piece, .piece_count = 1 };
	struct stack_memory stack = { .snapshot = &snapshot };
	struct code_region region = { 0 };
	struct runtime_step step = { .pc = BASE + next_random() % MEMORY_BYTES,
		                     .is_return_address = next_random() % 2,
		                     .region = &region,
		                     .memory = &stack };
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		register_write(&step.registers, number, plausible_word());
	runtime_host_start_stack(code->vm.host);
	code->vm.sample_ns = now_ns();
	blobs_start_stack(&code->blobs, &code->vm);
	hotspot_step(code, &step);
	return blobs_find(&code->blobs, &code->vm, step.pc);
}

TEST(hostile_memory_and_layouts_are_survived)
{
	size_t blob_count = 0;
	for (int round = 0; round < 60; round++) {
		struct runtime_host host = create_host();
		struct vm_code code = { .vm = { .host = &host, .library_start = BASE, .library_end = HEAP } };
		struct java_threads threads = { 0 };
		scramble(&code);
		for (int i = 0; i < 200; i++)
			blob_count += step_at_random(&code);
		vm_find_field(&code.vm, CLASS, "name");
		java_threads_name(&threads, &code.vm, &(struct thread_identity){ .pid = getpid(), .tid = getpid() });
		java_threads_deinit(&threads);
		routines_deinit(&code.routines);
		blobs_deinit(&code.blobs);
		methods_deinit(&code.methods);
		vm_counters_deinit(&code.vm.counters);
		free_host(&host);
	}
	/* Otherwise the test would not have reached the code that reads blobs. */
	assert_true(blob_count > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unknown_version_or_a_missing_field_gives_a_notice_once_the_jvm_has_started),
		cmocka_unit_test(a_method_that_takes_the_place_of_another_does_not_name_earlier_samples),
		cmocka_unit_test(hostile_memory_and_layouts_are_survived),
	};
	return RUN_TESTS(tests);
}
