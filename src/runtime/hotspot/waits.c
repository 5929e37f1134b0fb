#include "runtime/hotspot/waits.h"

#include <linux/futex.h>

#include "base/memory.h"
#include "runtime/hotspot/java_names.h"
#include "runtime/hotspot/methods.h"
#include "runtime/hotspot/note.h"
#include "runtime/hotspot/objects.h"

enum {
	/* The C library's frames between the kernel and libjvm.so. */
	LIBRARY_FRAME_LIMIT = 4,
	/* The size of the C library's function syscall(). */
	SYSCALL_FUNCTION_BYTES = 80,
	/* rsi or x1 */
	REGISTER_SECOND_ARGUMENT = HAS_LINK_REGISTER ? 1 : 4,
	CANDIDATE_LIMIT = 64,
	SCAN_LIMIT_BYTES = 4096,
	/* The low bits of the mark word of an object that has an ObjectMonitor. */
	LOCK_BITS = 3,
	HAS_MONITOR = 2,
};

/*
 * From version 13 on, threads wait for the end of a safepoint on a bare futex. All other waits of the JVM use the
 * functions of pthreads.
 */
static bool waits_at_barrier(const struct runtime_sample *sample, const struct native_stack *stack,
                             size_t first_vm_index)
{
	const struct native_frame *frame = &stack->frames[0];
	if (first_vm_index != 1 || !frame->file->binary ||
	    (uint32_t)sample->snapshot->registers[REGISTER_SECOND_ARGUMENT] != FUTEX_WAIT_PRIVATE)
		return false;
	struct exports exports = exports_of(frame->file->binary);
	uint64_t function = exports_find(&exports, "syscall");
	/* The bias of the library is not known here, but it is a multiple of the page size. */
	return function && (frame->address - function) % 4096 < SYSCALL_FUNCTION_BYTES;
}

/* FRAME_COLLECTION_PAUSE, FRAME_SAFEPOINT_PAUSE, or NULL if the counters do not tell. */
static const char *classify_pause(const struct vm *vm, const struct event *event, bool is_at_safepoint)
{
	uint64_t growth[COUNTER_COUNT];
	uint64_t end_ns = event->time_ns - event->runnable_ns, start_ns = event->time_ns - event->duration_ns;
	if (!vm_counters_growth(&vm->counters, start_ns, end_ns, growth))
		return NULL;
	if (!growth[COUNTER_COLLECTIONS] && !growth[COUNTER_COLLECTION_NS])
		return is_at_safepoint ? FRAME_SAFEPOINT_PAUSE : NULL;
	/* A wait that is much longer than the collections belongs to another safepoint, if there was one. */
	bool is_collection = !is_at_safepoint || growth[COUNTER_SAFEPOINTS] <= growth[COUNTER_COLLECTIONS] ||
	                     growth[COUNTER_COLLECTION_NS] >= (end_ns - start_ns) / 2;
	return is_collection ? FRAME_COLLECTION_PAUSE : FRAME_SAFEPOINT_PAUSE;
}

/* Collects the distinct words of the JVM's frames that may point to an ObjectMonitor. */
static size_t find_candidates(const struct vm *vm, const struct snapshot *snapshot, uint64_t low, uint64_t high,
                              uint64_t candidates[CANDIDATE_LIMIT])
{
	struct stack_memory memory = { .snapshot = snapshot };
	size_t count = 0;
	for (uint64_t offset = 0, word; offset < MIN(high - low, SCAN_LIMIT_BYTES); offset += WORD_BYTES) {
		if (!stack_read(&memory, low + offset, &word) || word <= UINT16_MAX || word >> 48 || word % 16 ||
		    vm_library_holds(vm, word) || piece_holds_word(&memory.recent, word))
			continue;
		size_t position = 0;
		while (position < count && candidates[position] != word)
			position++;
		if (position == count && count < CANDIDATE_LIMIT)
			candidates[count++] = word;
	}
	return count;
}

/* The class of the object that the ObjectMonitor belongs to, or 0 if there is no monitor at the address. */
static uint64_t read_monitor_class(struct vm *vm, uint64_t monitor, uint64_t object_field)
{
	if (object_field <= UINT16_MAX || object_field % WORD_BYTES)
		return 0;
	uint64_t object = vm->layout.version >= 16 ? vm_read_root(vm, object_field) : object_field;
	uint64_t mark = object ? runtime_read_word(vm->host, object) : 0;
	/* A compact header has no room for the address of the monitor. */
	if (vm->flags.has_compact_headers ? (mark & LOCK_BITS) != HAS_MONITOR : mark != (monitor | HAS_MONITOR))
		return 0;
	uint64_t class = vm_read_object_class(vm, object);
	return runtime_read_word(vm->host, object) == mark ? class : 0;
}

/*
 * The JVM's frames hold the address of the monitor, but may also hold those of older ones. So the class is known only
 * if all of them agree.
 */
static char *find_monitor_class(struct vm *vm, const struct snapshot *snapshot, uint64_t low, uint64_t high)
{
	uint64_t candidates[CANDIDATE_LIMIT], fields[CANDIDATE_LIMIT], found = 0;
	struct memory_range ranges[CANDIDATE_LIMIT];
	size_t count = find_candidates(vm, snapshot, low, high, candidates);
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct memory_range){ candidates[i] + vm->layout.monitor_object, &fields[i], WORD_BYTES,
			                           false };
	runtime_read_ranges(vm->host, ranges, count);
	for (size_t i = 0; i < count; i++) {
		uint64_t class = read_monitor_class(vm, candidates[i], fields[i]);
		if (class && found && class != found)
			return NULL;
		found = class ?: found;
	}
	AUTO_FREE char *internal_name = vm_read_class_name(vm, found);
	return internal_name ? java_class_name(internal_name) : NULL;
}

static bool is_blocked(const struct event *event)
{
	return (event->kind == EVENT_WAIT || event->kind == EVENT_OPEN_WAIT) && event->wait_kind != WAIT_PREEMPTED &&
	       event->wait_kind != WAIT_IO;
}

struct vm_wait vm_classify_wait(struct vm *vm, const struct runtime_sample *sample, const struct native_stack *stack)
{
	struct vm_wait wait = { 0 };
	const struct native_frame *frames = stack->frames;
	size_t first = 0;
	while (first < stack->count && !frames[first].note && !vm_library_holds(vm, frames[first].address))
		first++;
	if (!is_blocked(sample->event) || !first || first > LIBRARY_FRAME_LIMIT || first == stack->count ||
	    frames[first].note)
		return wait;
	size_t caller = first;
	while (caller < stack->count && vm_library_holds(vm, frames[caller].address))
		caller++;
	/* The JVM's own threads have no Java frames, and their pauses delay nobody. */
	size_t generated = caller;
	while (generated < stack->count && !frames[generated].note)
		generated++;
	if (generated == stack->count)
		return wait;

	wait.caller_index = caller;
	enum vm_activity activity = frames[caller].note >> NOTE_ACTIVITY_SHIFT;
	if (activity == ACTIVITY_SAFEPOINT || waits_at_barrier(sample, stack, first)) {
		wait.state = classify_pause(vm, sample->event, true);
	} else if (activity == ACTIVITY_ALLOCATING) {
		wait.state = classify_pause(vm, sample->event, false);
	} else if (activity == ACTIVITY_LOCKING || activity == ACTIVITY_MAYBE_LOCKING) {
		wait.monitor_class = find_monitor_class(vm, sample->snapshot, frames[0].sp, frames[caller].sp);
		/* Before version 13, a thread that meets a safepoint on its way to a monitor waits in the same way. */
		bool may_be_paused = vm->layout.version < 13 && !wait.monitor_class;
		wait.state = may_be_paused ? classify_pause(vm, sample->event, false) : NULL;
		if (!wait.state && (activity == ACTIVITY_LOCKING || wait.monitor_class))
			wait.state = FRAME_MONITOR_WAIT;
	}
	return wait;
}
