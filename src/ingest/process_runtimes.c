#include "ingest/process_runtimes.h"

/* A note's top bits say which runtime wrote it. No address or index of a runtime needs them. */
#define NOTE_LANGUAGE_SHIFT 60
#define NOTE_MASK ((UINT64_C(1) << NOTE_LANGUAGE_SHIFT) - 1)

#define FOR_EACH_OPEN(runtime, runtimes)                                                                               \
	for (__typeof__ (&(runtimes)->open[0])(runtime) = (runtimes)->open;                                            \
	     (runtime) < (runtimes)->open + LANGUAGE_END; (runtime)++)                                                 \
		if ((runtime)->state)

/* A frame that a runtime has added, or a native frame that it has dropped. */
struct placed_frame {
	size_t native_index;
	/* Keeps the order of the frames that have the same index. */
	size_t sequence;
	/* Its `file` is NULL for a dropped frame. */
	struct code_address address;
};

static void close_runtime(struct open_runtime *open)
{
	if (open->state)
		open->runtime->close(open->state);
	runtime_host_deinit(&open->host);
	code_file_release(open->mapping.file);
	code_file_release(open->module);
	*open = (struct open_runtime){ 0 };
}

void process_runtimes_close(struct process_runtimes *runtimes)
{
	for (size_t language = 0; language < LANGUAGE_END; language++)
		close_runtime(&runtimes->open[language]);
	arrfree(runtimes->native_frames);
	arrfree(runtimes->added);
}

size_t process_runtimes_memory_bytes(const struct process_runtimes *runtimes)
{
	size_t size_bytes = arrcap(runtimes->native_frames) * sizeof(*runtimes->native_frames) +
	                    arrcap(runtimes->added) * sizeof(*runtimes->added);
	FOR_EACH_OPEN(open, runtimes)
	size_bytes += open->runtime->memory_bytes(open->state);
	return size_bytes;
}

/* After an exec, the memory at the runtime's addresses belongs to another program. */
static void read_while_mapped(void *context, struct memory_range *ranges, size_t count)
{
	const struct open_runtime *open = context;
	if (open->mapping.until_ns == UINT64_MAX)
		open->reader->read(open->reader->context, ranges, count);
}

static void open_runtime(struct process_runtimes *runtimes, enum language language, const struct mapping *mapping)
{
	struct open_runtime *open = &runtimes->open[language];
	for (const struct runtime *const *runtime = runtimes->supported; !open->runtime; runtime++)
		if ((*runtime)->language == language)
			open->runtime = *runtime;
	open->reader = &runtimes->reader;
	open->mapping = *mapping;
	code_file_retain(mapping->file);
	open->module = language_modules_current(runtimes->modules, language);
	open->host = (struct runtime_host){ .pid = runtimes->pid,
		                            .reader = { open, read_while_mapped, runtimes->reader.now_ns },
		                            .names = language_module_names(open->module) };
	runtime_host_start_stack(&open->host);
	open->state = open->runtime->open(&open->host, (struct runtime_file){ mapping->file, mapping->range.bias });
}

static bool is_same_mapping(const struct mapping *left, const struct mapping *right)
{
	return left->file == right->file && left->range.bias == right->range.bias && left->since_ns == right->since_ns;
}

void process_runtimes_start_stack(struct process_runtimes *runtimes, const struct mapping mappings[LANGUAGE_END],
                                  const struct runtime_sample *sample)
{
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++) {
		struct open_runtime *open = &runtimes->open[language];
		const struct mapping *mapping = &mappings[language];
		if (open->runtime && (!is_same_mapping(&open->mapping, mapping) ||
		                      language_module_is_full(runtimes->modules, open->module)))
			close_runtime(open);
		if (!open->runtime && mapping->file)
			open_runtime(runtimes, language, mapping);
		open->mapping.until_ns = mapping->until_ns;
	}
	FOR_EACH_OPEN(open, runtimes)
	{
		runtime_host_start_stack(&open->host);
		if (open->runtime->start_stack)
			open->runtime->start_stack(open->state, sample);
	}
}

enum step_outcome process_runtimes_step(struct process_runtimes *runtimes, struct runtime_step *step)
{
	FOR_EACH_OPEN(open, runtimes)
	{
		enum step_outcome outcome =
			open->runtime->step ? open->runtime->step(open->state, step) : STEP_DECLINED;
		if (step->note)
			step->note = (step->note & NOTE_MASK) | (uint64_t)open->runtime->language
			                                                << NOTE_LANGUAGE_SHIFT;
		if (step->note || outcome != STEP_DECLINED)
			return outcome;
	}
	return STEP_DECLINED;
}

static struct native_stack describe_stack(struct process_runtimes *runtimes, enum language language,
                                          const struct unwound_stack *native, const struct code_address *addresses)
{
	arrsetlen(runtimes->native_frames, native->count);
	for (size_t i = 0; i < native->count; i++) {
		const struct unwound_frame *frame = &native->frames[i];
		runtimes->native_frames[i] = (struct native_frame){
			.address = addresses[i].address + frame->region->bias,
			.sp = frame->sp,
			.caller_sp = i + 1 < native->count ? frame[1].sp : UINT64_MAX,
			.fp = frame->fp,
			.note = frame->note >> NOTE_LANGUAGE_SHIFT == language ? frame->note & NOTE_MASK : 0,
			.file = addresses[i].file,
		};
	}
	return (struct native_stack){ runtimes->native_frames, native->count, native->complete };
}

static void place_frame(struct process_runtimes *runtimes, size_t native_index, struct code_address address)
{
	struct placed_frame placed = { native_index, arrlenu(runtimes->added), address };
	arrput(runtimes->added, placed);
}

static void collect_changes(struct process_runtimes *runtimes, const struct open_runtime *open,
                            struct merge_outcome *outcome)
{
	const struct stack_changes *changes = &open->host.changes;
	FOR_EACH(added, changes->added)
		place_frame(runtimes, added->native_index,
		            (struct code_address){ open->module, added->frame, open->module->generation });
	FOR_EACH(index, changes->dropped)
		place_frame(runtimes, *index, (struct code_address){ 0 });
	if (changes->has_unknown_frame)
		outcome->unknown_language = open->runtime->language;
	outcome->thread_name = changes->thread_name ?: outcome->thread_name;
	outcome->waits_for_lock |= changes->waits_for_lock;
	outcome->lock_name = changes->lock_name ?: outcome->lock_name;
}

static int compare_places(const void *left_frame, const void *right_frame)
{
	const struct placed_frame *left = left_frame, *right = right_frame;
	return COMPARE(left->native_index, right->native_index) ?: COMPARE(left->sequence, right->sequence);
}

struct merge_outcome process_runtimes_merge(struct process_runtimes *runtimes, const struct runtime_sample *sample,
                                            const struct unwound_stack *native, const struct code_address *addresses,
                                            ARRAY(struct code_address) *merged)
{
	struct merge_outcome outcome = { 0 };
	size_t kept_count = native->count;
	ARRAY_CLEAR(runtimes->added);
	FOR_EACH_OPEN(open, runtimes)
	{
		struct native_stack stack = describe_stack(runtimes, open->runtime->language, native, addresses);
		open->runtime->merge(open->state, sample, &stack);
		collect_changes(runtimes, open, &outcome);
		kept_count = MIN(kept_count, open->host.changes.truncated_index);
		outcome.is_truncated |= open->host.changes.truncated_index != SIZE_MAX;
	}
	ARRAY_SORT(runtimes->added, compare_places);
	size_t next = 0;
	for (size_t index = 0; index <= kept_count; index++) {
		bool is_kept = index < kept_count;
		for (; next < arrlenu(runtimes->added) && runtimes->added[next].native_index == index; next++) {
			if (runtimes->added[next].address.file)
				arrput(*merged, runtimes->added[next].address);
			else
				is_kept = false;
		}
		if (is_kept)
			arrput(*merged, addresses[index]);
	}
	return outcome;
}

void process_runtimes_take_notices(struct process_runtimes *runtimes, struct notices *notices)
{
	for (size_t language = 0; language < LANGUAGE_END; language++)
		if (runtimes->open[language].host.notices.lines)
			notices_move(notices, &runtimes->open[language].host.notices);
}
