/*
 * The whole pipeline, from a snapshot to named frames in a recording, with no kernel and no /proc. The process, its
 * clock and its stacks are made up. Its program is this test's own file, in which the functions below are never run.
 */
#include <fcntl.h>
#include <semaphore.h>

#include "ingest/ingest.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "tests/support/testing.h"
#include "tests/workloads/filter.h"
#include "unwind/machine.h"

#if defined(__x86_64__)
#define CALL "call"
#define FRAME_OF_16_BYTES ".cfi_def_cfa 7, 16; .cfi_offset 16, -8;"
#define NO_CALLER ".cfi_undefined 16"
#else
#define CALL "bl"
#define FRAME_OF_16_BYTES ".cfi_def_cfa 31, 16; .cfi_offset 30, -8;"
#define NO_CALLER ".cfi_undefined 30"
#endif

/* Defines a function that makes a call, and `in_NAME`, the address after that call. */
#define FUNCTION(name, cfi)                                                                                            \
	extern const char in_##name[] __attribute__((visibility("hidden")));                                           \
	__asm__(".pushsection .text\n.type " #name ", %function\n" #name ": .cfi_startproc\n" FRAME_OF_16_BYTES cfi    \
	        "\n1: " CALL " 1b\nin_" #name ": nop\n.cfi_endproc\n.size " #name ", . - " #name "\n.popsection")

FUNCTION(fake_main, NO_CALLER);
FUNCTION(fake_interpreter, "");
FUNCTION(fake_leaf, "");

#define PID 4242
#define PROGRAM_START UINT64_C(0x10000000000)
#define STACK UINT64_C(0x7000000)
#define SECTION_SCRIPT_FRAMES ((enum snapshot_section_type)100)

/* The name of the first cannot be read, and reading that of the second blocks until `unblocked` is posted. */
#define FREED_FUNCTION 404
#define BLOCKING_FUNCTION 408

/* A frame of the made-up interpreter, as its BPF program would put it into a section of the snapshot. */
struct script_frame {
	/* An address inside the native frame that runs this function. */
	uint64_t native_sp;
	uint64_t function_number;
};

static struct {
	int program_fd;
	_Atomic uint64_t now_ns;
	bool is_gone;
	ARRAY(struct process_change) changes;
	ARRAY(struct process_change) taken;
	ARRAY(uint8_t) bytes;
	size_t mapped_count;
	size_t gone_count;
	atomic_uint listing_count;
	atomic_uint open_count;
	size_t script_state_bytes;
	struct ingest *ingest;
	struct stack_processor *processor;
} world;

static sem_t unblocked;

extern const char __ehdr_start[], etext[];

/* The address that one of this program's functions has in the made-up process. */
#define AT(name) (PROGRAM_START + (uint64_t)(in_##name - __ehdr_start))

static uint64_t now_ns(void)
{
	return world.now_ns;
}

static struct error *open_mapped_file(const struct mapping_origin *origin, int *fd, struct stat *status)
{
	if (strcmp(origin->mapping.path, "/fake/program") != 0)
		return error_new("it is made up");
	*fd = dup(world.program_fd);
	return fstat(*fd, status) == 0 ? NULL : error_from_errno("cannot examine it");
}

static bool is_still_mapped(__attribute__((unused)) const struct mapping_origin *origin)
{
	return true;
}

static struct target_root *open_root(__attribute__((unused)) uint32_t tid)
{
	return NULL;
}

static uint32_t find_live_thread(uint32_t pid)
{
	return pid;
}

static struct kernel_mapping mapping_of(const char *path, uint64_t inode)
{
	return (struct kernel_mapping){ PROGRAM_START, PROGRAM_START + (uint64_t)(etext - __ehdr_start), 0, inode,
		                        path };
}

/* The mapping covers the program's text, and starts at the page where the text's segment does. */
static bool visit_mappings(__attribute__((unused)) uint32_t tid, mapping_visitor visit, void *context)
{
	struct kernel_mapping mapping = mapping_of("/fake/program", 1);
	mapping.file_offset = (AT(fake_main) - PROGRAM_START) / 4096 * 4096;
	mapping.start += mapping.file_offset;
	visit(context, &mapping);
	return true;
}

/* No file is left in the process, so no memory can be a copy of a file's text. */
static bool visit_all_mappings(__attribute__((unused)) uint32_t tid, __attribute__((unused)) mapping_visitor visit,
                               __attribute__((unused)) void *context)
{
	world.listing_count++;
	return true;
}

static bool is_gone(__attribute__((unused)) uint32_t pid)
{
	return world.is_gone;
}

static struct process_identity identify(uint32_t pid)
{
	return (struct process_identity){ .inner_pid = pid };
}

static ARRAY(const struct process_change) take_changes(__attribute__((unused)) void *context)
{
	arrfree(world.taken);
	return world.taken = TAKE(world.changes);
}

static void count_mapped(__attribute__((unused)) void *context,
                         __attribute__((unused)) const struct file_mapping *mapped)
{
	world.mapped_count++;
}

static void count_gone(__attribute__((unused)) void *context, __attribute__((unused)) uint32_t pid)
{
	world.gone_count++;
}

static struct error *keep_bytes(__attribute__((unused)) void *context, const uint8_t *bytes, size_t size_bytes)
{
	memcpy(arraddnptr(world.bytes, size_bytes), bytes, size_bytes);
	return NULL;
}

/* The recording has the notices too, and the tests read them there. */
static void ignore_notice(__attribute__((unused)) void *context, __attribute__((unused)) const char *text)
{
}

static bool recognizes_script(__attribute__((unused)) const struct binary *binary,
                              __attribute__((unused)) const struct exports *exports)
{
	return true;
}

static void *open_script(struct runtime_host *host, __attribute__((unused)) struct runtime_file file)
{
	world.open_count++;
	return host;
}

/* A function's name is at its number in the made-up process's memory. */
static void merge_script_frames(void *host, const struct runtime_sample *sample, const struct native_stack *stack)
{
	struct snapshot_section section = snapshot_find_section(sample->snapshot, SECTION_SCRIPT_FRAMES);
	const struct script_frame *script = section.bytes;
	for (size_t i = 0, index = 0; i < section.size_bytes / sizeof(*script); i++) {
		while (index < stack->count && script[i].native_sp >= stack->frames[index].caller_sp)
			index++;
		char name[16];
		bool is_read = runtime_read(host, script[i].function_number, name, sizeof(name));
		runtime_add_frame(host, index, is_read ? runtime_name_state(host, name) : 0);
	}
}

static size_t script_memory_bytes(__attribute__((unused)) const void *state)
{
	return world.script_state_bytes;
}

static void close_script(__attribute__((unused)) void *state)
{
}

static int read_ranges(__attribute__((unused)) uint32_t tid, struct memory_range *ranges, size_t count)
{
	for (struct memory_range *range = ranges; range < ranges + count; range++) {
		if (range->address == BLOCKING_FUNCTION)
			sem_wait(&unblocked);
		range->is_read = range->address != FREED_FUNCTION;
		snprintf(range->to, range->size_bytes, "script_%u", (unsigned)range->address);
	}
	return 0;
}

static struct error *start(const char *kallsyms_path)
{
	static const struct system_access system = { .now_ns = now_ns,
		                                     .open_mapped_file = open_mapped_file,
		                                     .is_still_mapped = is_still_mapped,
		                                     .open_root = open_root,
		                                     .find_live_thread = find_live_thread,
		                                     .visit_mappings = visit_mappings,
		                                     .visit_all_mappings = visit_all_mappings,
		                                     .is_gone = is_gone,
		                                     .identify = identify,
		                                     .read_ranges = read_ranges };
	static const struct runtime script = { .language = LANGUAGE_PYTHON,
		                               .recognizes = recognizes_script,
		                               .open = open_script,
		                               .merge = merge_script_frames,
		                               .memory_bytes = script_memory_bytes,
		                               .close = close_script };
	static const struct runtime *const runtimes[] = { &script, NULL };
	world.ingest = ingest_create(&(struct ingest_settings){
		.output = { .write = keep_bytes, .notify = ignore_notice },
		.system = &system,
		.changes = { .take = take_changes },
		.listener = { .file_mapped = count_mapped, .process_gone = count_gone },
		.kallsyms_path = kallsyms_path,
		.runtimes = runtimes,
	});
	world.processor = ingest_create_processor(world.ingest);
	TRY(ingest_start(world.ingest, true));
	processes_add(ingest_processes(world.ingest), PID, false);
	processes_announce(ingest_processes(world.ingest));
	sink_start(ingest_sink(world.ingest),
	           &(struct session){ .start_ns = 1, .source_count = 1, .sources[0].name = "cycles" });
	recording_put_header(&world.bytes);
	return ingest_open_output(world.ingest);
}

static void finish(void)
{
	sink_end(ingest_sink(world.ingest));
	ingest_close(world.ingest);
	stack_processor_free(world.processor);
	ingest_free(world.ingest);
}

/* Adds a sample of fake_main, fake_interpreter twice, and fake_leaf. Then it overwrites all that it passed. */
static void add_sample(uint64_t time_ns, struct raw_stack stack, const struct script_frame *script, size_t script_count)
{
	static uint64_t words[8];
	static struct script_frame section_bytes[CATALOG_DEPTH_LIMIT];
	words[1] = words[3] = AT(fake_interpreter);
	words[5] = AT(fake_main);
	for (size_t i = 0; i < script_count; i++)
		section_bytes[i] = script[i];
	struct snapshot snapshot = {
		.pc = AT(fake_leaf),
		.registers[REGISTER_SP] = STACK,
		.pieces = &(struct stack_piece){ STACK, sizeof(words), (const uint8_t *)words },
		.piece_count = 1,
		.sections = &(struct snapshot_section){ SECTION_SCRIPT_FRAMES, script_count * sizeof(*script),
		                                        section_bytes },
		.section_count = 1,
	};
	stack.user = &snapshot;
	struct stack_event event = { .event = { .time_ns = time_ns, .kind = EVENT_SAMPLE, .weight = 1 },
		                     .thread = { .start_time = 1, .pid = PID, .tid = PID, .name = "fake" },
		                     .stack = stack };
	ingest_add_stack(world.ingest, world.processor, &event);
	memset(words, 0, sizeof(words));
	memset(section_bytes, 0, sizeof(section_bytes));
}

static void add_plain_sample(uint64_t time_ns)
{
	add_sample(time_ns, (struct raw_stack){ 0 }, NULL, 0);
}

/* What the recording holds. Each stack is one line, root first. */
struct recorded {
	const char *stacks;
	const char *notices;
	stack_id ids[2];
};

static struct recorded read_recording(void)
{
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open_bytes("ingested", world.bytes, arrlenu(world.bytes), &recording));
	const struct catalog *catalog = recording_catalog(recording);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	struct recorded recorded = { "", "", { 0 } };
	AUTO_ARRAY(frame_id) frames = NULL;
	size_t count = 0;
	for (const struct event *event; (event = event_stream_next(stream)); count++) {
		if (count < COUNT_OF(recorded.ids))
			recorded.ids[count] = event->stack;
		catalog_stack_frames(catalog, event->stack, &frames);
		for (size_t i = 0; i < MIN(arrlenu(frames), 10); i++)
			recorded.stacks = text_of("%s%s%s", recorded.stacks, i ? ";" : "",
			                          catalog_frame_name(catalog, frames[i]));
		recorded.stacks = text_of("%s\n", recorded.stacks);
	}
	FOR_EACH(notice, recording_notices(recording))
		recorded.notices = text_of("%s%s\n", recorded.notices, *notice);
	return recorded;
}

#define NATIVE_STACK "fake_main;fake_interpreter;fake_interpreter;fake_leaf"

/* The filter holds for this thread and for those that it starts, which are all the threads of the pipeline. */
static void *sample_without_the_kernel(__attribute__((unused)) void *context)
{
	const unsigned forbidden[] = { SYS_openat, SYS_openat2, SYS_bpf, SYS_perf_event_open, SYS_process_vm_readv };
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	for (size_t i = 0; i < COUNT_OF(forbidden); i++)
		install_filter(forbidden[i], SECCOMP_RET_ERRNO | ENOENT, SECCOMP_RET_ALLOW);
	if (open("/proc/self/maps", O_RDONLY | O_CLOEXEC) >= 0)
		return error_new("the seccomp filter has no effect");
	TRY(start("/proc/kallsyms"));
	add_plain_sample(10);
	add_plain_sample(20);
	finish();
	return NULL;
}

TEST(a_stack_is_unwound_symbolized_and_interned_where_no_file_can_be_opened)
{
	pthread_t thread;
	void *error;
	assert_int_equal(pthread_create(&thread, NULL, sample_without_the_kernel, NULL), 0);
	pthread_join(thread, &error);
	assert_ok(error);
	struct recorded recorded = read_recording();
	assert_string_equal(recorded.stacks, NATIVE_STACK "\n" NATIVE_STACK "\n");
	assert_int_equal(recorded.ids[0], recorded.ids[1]);
	assert_string_equal(recorded.notices, "");
	assert_int_equal(world.mapped_count, 1);
}

/* The first stack through a file is always deferred, so this also shows that a deferred stack keeps its sections. */
TEST(a_runtime_puts_its_frames_inside_the_native_frame_that_runs_them)
{
	assert_ok(start("/nonexistent"));
	const struct script_frame script[] = { { STACK + 16, 3 }, { STACK + 24, 2 }, { STACK + 32, 1 } };
	add_sample(10, (struct raw_stack){ 0 }, script, COUNT_OF(script));
	finish();
	assert_string_equal(read_recording().stacks,
	                    "fake_main;fake_interpreter;script_1;fake_interpreter;script_2;script_3;fake_leaf\n");
}

TEST(a_stack_that_a_runtime_makes_too_deep_is_truncated_at_its_root)
{
	assert_ok(start("/nonexistent"));
	static struct script_frame script[CATALOG_DEPTH_LIMIT];
	for (size_t i = 0; i < COUNT_OF(script); i++)
		script[i] = (struct script_frame){ STACK + 16, 7 };
	add_sample(10, (struct raw_stack){ 0 }, script, COUNT_OF(script));
	finish();
	assert_contains(read_recording().stacks, "[truncated];script_7;script_7;");
}

static void add_script_sample(uint64_t time_ns, uint64_t function_number)
{
	add_sample(time_ns, (struct raw_stack){ 0 }, &(struct script_frame){ STACK + 16, function_number }, 1);
}

#define SCRIPT_STACK(name) "fake_main;fake_interpreter;fake_interpreter;" name ";fake_leaf\n"

TEST(a_frame_whose_name_is_gone_is_shown_as_unknown_and_counted)
{
	assert_ok(start("/nonexistent"));
	add_script_sample(10, 1);
	add_script_sample(20, FREED_FUNCTION);
	finish();
	struct recorded recorded = read_recording();
	assert_string_equal(recorded.stacks, SCRIPT_STACK("script_1") SCRIPT_STACK("[unknown function]"));
	assert_contains(recorded.notices, "1 of 2 stacks have a Python frame that is shown as [unknown function]");
	assert_int_equal(world.open_count, 1);
}

TEST(a_read_that_blocks_leaves_native_stacks_and_does_not_hold_up_the_end)
{
	assert_ok(start("/nonexistent"));
	add_script_sample(10, 1);
	add_script_sample(20, BLOCKING_FUNCTION);
	add_script_sample(30, 2);
	finish();
	/* The job goes on after the pipeline is freed, so a sanitizer shows it if the job still uses the pipeline. */
	sem_post(&unblocked);
	struct recorded recorded = read_recording();
	assert_string_equal(recorded.stacks, SCRIPT_STACK("script_1") NATIVE_STACK "\n" NATIVE_STACK "\n");
	assert_contains(recorded.notices, "2 of 3 stacks lack their Python frames");
}

TEST(a_runtime_that_takes_too_much_memory_is_opened_anew)
{
	world.script_state_bytes = DEFAULT_MEMORY_LIMIT_BYTES;
	assert_ok(start("/nonexistent"));
	add_script_sample(10, 1);
	add_script_sample(20, 2);
	finish();
	struct recorded recorded = read_recording();
	assert_string_equal(recorded.stacks, SCRIPT_STACK("script_1") SCRIPT_STACK("script_2"));
	assert_int_equal(world.open_count, 2);
	assert_contains(recorded.notices, "read again and again");
}

TEST(kernel_frames_are_named_through_the_same_interface)
{
	static const char symbols[] = "ffffffff81000000 T entry\nffffffff81000100 t work\nffffffff81000200 T _etext\n";
	write_whole_file(scratch_path("kallsyms"), symbols, strlen(symbols));
	assert_ok(start(scratch_path("kallsyms")));
	/* The caller's address is a return address, and lies just past the end of `entry`. */
	const uint64_t kernel_frames[] = { 0xffffffff81000100, 0xffffffff81000100 };
	add_sample(10, (struct raw_stack){ .kernel_frames = kernel_frames, .kernel_frame_count = 2 }, NULL, 0);
	finish();
	assert_string_equal(read_recording().stacks, NATIVE_STACK ";entry_[k];work_[k]\n");
}

TEST(an_address_is_resolved_as_of_the_time_of_its_sample)
{
	assert_ok(start("/nonexistent"));
	struct process_change remapping = {
		.kind = CHANGE_MAPPING, .time_ns = 15, .pid = PID, .tid = PID, .mapping = mapping_of("/fake/secret", 2)
	};
	arrput(world.changes, remapping);
	processes_announce_last(ingest_processes(world.ingest));
	add_plain_sample(20);
	add_plain_sample(10);
	finish();
	struct recorded recorded = read_recording();
	assert_string_equal(recorded.stacks,
	                    text_of(NATIVE_STACK "\n[truncated];secret+0x%tx\n", in_fake_leaf - __ehdr_start));
	assert_contains(recorded.notices, "cannot open /fake/secret");
}

TEST(a_process_is_kept_until_the_stacks_from_before_its_end_have_come)
{
	assert_ok(start("/nonexistent"));
	arrput(world.changes, ((struct process_change){ .kind = CHANGE_EXIT, .time_ns = 90, .pid = PID, .tid = PID }));
	world.is_gone = true;
	world.now_ns = 100;
	ingest_forget(world.ingest, 50);
	ingest_forget(world.ingest, 100);
	assert_int_equal(world.gone_count, 0);
	ingest_forget(world.ingest, 101);
	assert_int_equal(world.gone_count, 1);
	finish();
}

/* The kernel reports each flip of the protection as a new mapping. */
TEST(a_jit_that_flips_memory_where_a_file_was_does_not_have_its_mappings_read_each_time)
{
	assert_ok(start("/nonexistent"));
	for (uint64_t time_ns = 100; time_ns < 200; time_ns++)
		arrput(world.changes, ((struct process_change){ .kind = CHANGE_MAPPING,
		                                                .time_ns = time_ns,
		                                                .pid = PID,
		                                                .tid = PID,
		                                                .mapping = mapping_of("//anon", 0) }));
	processes_announce_last(ingest_processes(world.ingest));
	add_plain_sample(300);
	finish();
	assert_contains(read_recording().stacks, "[jit 4242]");
	assert_int_equal(world.listing_count, 1);
}

static int set_up(__attribute__((unused)) void **state)
{
	memset(&world, 0, sizeof(world));
	world.now_ns = 1;
	world.program_fd = open(built_path("tests/unit/ingest/test_ingest"), O_RDONLY | O_CLOEXEC);
	return world.program_fd < 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
	arrfree(world.changes);
	arrfree(world.taken);
	arrfree(world.bytes);
	return close(world.program_fd);
}

#define WITH_WORLD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_WORLD(a_stack_is_unwound_symbolized_and_interned_where_no_file_can_be_opened),
		WITH_WORLD(a_runtime_puts_its_frames_inside_the_native_frame_that_runs_them),
		WITH_WORLD(a_stack_that_a_runtime_makes_too_deep_is_truncated_at_its_root),
		WITH_WORLD(a_frame_whose_name_is_gone_is_shown_as_unknown_and_counted),
		WITH_WORLD(a_read_that_blocks_leaves_native_stacks_and_does_not_hold_up_the_end),
		WITH_WORLD(a_runtime_that_takes_too_much_memory_is_opened_anew),
		WITH_WORLD(kernel_frames_are_named_through_the_same_interface),
		WITH_WORLD(an_address_is_resolved_as_of_the_time_of_its_sample),
		WITH_WORLD(a_process_is_kept_until_the_stacks_from_before_its_end_have_come),
		WITH_WORLD(a_jit_that_flips_memory_where_a_file_was_does_not_have_its_mappings_read_each_time),
	};
	sem_init(&unblocked, 0, 0);
	return RUN_TESTS(tests);
}
