/*
 * Copies the frames of a thread in a CPython process. They are on the heap, and are reused as soon as their functions
 * return, so they must be copied together with the stack. The entry point is send_python_frames().
 *
 * The frames go into a record of their own, just before the stack's, and the recorder joins the two. The code can
 * therefore be one global function, which the verifier checks once, and which shares its BPF stack with the planner.
 * On Linux 6.1, that leaves it 128 bytes, and 64 for each callback.
 */
#pragma once

#include "bpf/python_threads.h"

/* Maps a process id in the recorder's namespace to its struct python_process. python.bpf.c keeps it up to date. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PYTHON_PROCESS_LIMIT);
	__type(key, __u32);
	__type(value, struct python_process);
} python_processes __weak SEC(".maps");

static __always_inline const struct python_process *find_python_process(__u32 pid)
{
	return bpf_map_lookup_elem(&python_processes, &pid);
}

#define PYTHON_HEAD_BYTES (sizeof(struct python_record) + sizeof(struct python_frames))

/* A bpf_loop() callback that moves to the calling frame. Returns 1 at the end of the walk. */
static __attribute__((unused)) long skip_python_frame(__u32 index, struct python_thread *thread)
{
	struct python_walk *walk = &thread->walk;
	/* The landmark moves after 1, 2, 4 and so on steps, which finds a cycle of any length. */
	if (!((index + unknown_zero) & (index + 1)))
		walk->landmark = walk->frame;
	walk->frame = read_python_word(thread, walk->frame + thread->process->layout.frame_previous);
	if (walk->frame == walk->landmark)
		walk->frame = PYTHON_CYCLE;
	return walk->frame <= PYTHON_CYCLE || walk->frame == walk->goal;
}

/* Returns the number of frames before `goal`, which may be 0. */
static __always_inline __u32 walk_python_frames(struct python_thread *thread, __u64 frame, __u64 goal)
{
	thread->walk = (struct python_walk){ frame, goal, unknown_zero };
	return frame && frame != goal ? bpf_loop(PYTHON_FRAME_LIMIT, skip_python_frame, thread, 0) : 0;
}

/*
 * In 3.11 and 3.12, the interpreter loop publishes its _PyCFrame some instructions before it links the frames to it.
 * Until then they are left over from earlier calls, and do not lead to the frame of the previous _PyCFrame.
 */
static __always_inline void skip_unfinished_cframe(struct python_thread *thread)
{
	__u64 cframe;
	if (!thread->process->layout.cframe_previous || !thread->states[0])
		return;
	__u64 outer_frame = innermost_python_frame(thread, thread->states[0] | PYTHON_SKIPS_CFRAME, &cframe);
	if (!outer_frame)
		return;
	walk_python_frames(thread, innermost_python_frame(thread, thread->states[0], &cframe), outer_frame);
	if (thread->walk.frame <= PYTHON_CYCLE)
		thread->states[0] |= PYTHON_SKIPS_CFRAME;
}

/* Frames that form a cycle count as none. */
static __always_inline __u32 count_python_frames(struct python_thread *thread, __u64 tstate)
{
	__u64 cframe;
	if (!tstate)
		return 0;
	__u32 count = walk_python_frames(thread, innermost_python_frame(thread, tstate, &cframe), 0);
	return thread->walk.frame == PYTHON_CYCLE ? 0 : count;
}

static __always_inline struct python_frames *python_frames_of(const struct python_thread *thread)
{
	return (void *)(thread->work + 1);
}

static __always_inline struct python_frame *python_entry_at(const struct python_thread *thread, __u32 index)
{
	return bpf_dynptr_data(thread->record, PYTHON_HEAD_BYTES + index * sizeof(struct python_frame),
	                       sizeof(struct python_frame));
}

static __always_inline void add_python_entry(const struct python_thread *thread, __u64 address, __s32 position)
{
	struct python_frame *entry = python_entry_at(thread, python_frames_of(thread)->count);
	if (!entry)
		return;
	*entry = (struct python_frame){ .address = address, .position = position };
	python_frames_of(thread)->count++;
}

/* Copies the start of an object into the workspace, for object_word(). */
static __always_inline bool load_object(const struct python_thread *thread, __u64 address, __u64 size_bytes)
{
	return read_user(&thread->memory, thread->work->object, (size_bytes - 1) % PYTHON_OBJECT_LIMIT_BYTES + 1,
	                 address);
}

static __always_inline __u64 object_word(const struct python_thread *thread, __u64 offset)
{
	return *(__u64 *)&thread->work->object[offset % PYTHON_OBJECT_LIMIT_BYTES];
}

/* A failed read leaves zeros, and so gives a fingerprint that the recorder will not find. */
static __always_inline __u64 hash_tail(const struct python_thread *thread, __u64 data, __u64 size_bytes)
{
	struct python_workspace *work = thread->work;
	__builtin_memset(work->tail, 0, sizeof(work->tail));
	/* This is the smaller of the two sizes. A branch would double the verifier's work for each of three objects. */
	__u64 excess_bytes = size_bytes - sizeof(work->tail), is_short_mask = (__s64)excess_bytes >> 63;
	barrier_var(is_short_mask);
	__u64 tail_bytes = sizeof(work->tail) + (excess_bytes & is_short_mask);
	barrier_var(tail_bytes);
	/* The remainder changes nothing, but gives the verifier a bound that lies within the workspace. */
	read_user(&thread->memory, work->tail, tail_bytes % (2 * sizeof(work->tail)), data + size_bytes - tail_bytes);
	return python_hash_tail(size_bytes, work->tail);
}

/* Returns 0 if the string could not be read. Every real string has a kind. */
static __always_inline __u64 hash_string(const struct python_thread *thread, __u64 string)
{
	const struct python_layout *layout = &thread->process->layout;
	struct python_string_head *head = &thread->work->string;
	read_user(&thread->memory, head, sizeof(*head), string + layout->string_length);
	__u32 flags = head->state >> layout->string_kind_shift;
	__u64 data = string + layout->string_other_data;
	if (!(flags & PYTHON_STRING_IS_COMPACT))
		data = read_python_word(thread, data);
	else if (flags & PYTHON_STRING_IS_ASCII)
		data = string + layout->string_ascii_data;
	__u64 hash = hash_tail(thread, data, head->length * (flags & PYTHON_STRING_KIND_MASK));
	return hash * is_nonzero(head->state);
}

/* Sets the workspace's fingerprint to that of a code object. Hashes wait in the workspace, to save registers. */
static __always_inline void take_fingerprint(const struct python_thread *thread, __u64 code)
{
	const struct python_layout *layout = &thread->process->layout;
	struct python_workspace *work = thread->work;
	load_object(thread, code + layout->code_first_line,
	            layout->code_line_table + sizeof(__u64) - layout->code_first_line);
	__u64 file = object_word(thread, layout->code_file - layout->code_first_line);
	if (file != work->file) {
		work->file = file;
		work->file_hash = hash_string(thread, file);
	}
	work->name_hash = hash_string(thread, object_word(thread, layout->code_name - layout->code_first_line));
	__u64 table = object_word(thread, layout->code_line_table - layout->code_first_line);
	__u64 table_hash =
		hash_tail(thread, table + layout->bytes_data, read_python_word(thread, table + layout->string_length));
	work->fingerprint = python_fingerprint(object_word(thread, 0), work->name_hash, work->file_hash, table_hash);
	/* If an object could not be read, this gives PYTHON_NO_FINGERPRINT. A table may be empty, but has a type. */
	work->fingerprint *= is_nonzero(read_python_word(thread, table + layout->object_type) >> 1);
	work->fingerprint *= is_nonzero(work->name_hash >> 1) & is_nonzero(work->file_hash >> 1);
}

/*
 * A bpf_loop() callback that gives one entry its fingerprint. As a part of the loop that copies the frames, it would
 * need more BPF stack than there is.
 */
static __attribute__((unused)) long add_fingerprint(__u32 index, struct python_thread *thread)
{
	struct python_frame *entry = python_entry_at(thread, index);
	if (!entry || entry->position <= PYTHON_LAST_MARK)
		return 0;
	if (entry->address != thread->work->code) {
		thread->work->code = entry->address;
		take_fingerprint(thread, entry->address);
	}
	entry->fingerprint = thread->work->fingerprint;
	return 0;
}

/* Returns the position of the frame that load_object() has copied. It is never an enum python_mark. */
static __always_inline __s32 frame_position(const struct python_thread *thread, __u64 code)
{
	const struct python_layout *layout = &thread->process->layout;
	__u64 position = object_word(thread, layout->frame_position);
	__u32 copy_index = object_word(thread, layout->frame_copy_index);
	if (layout->frame_copy_index && copy_index) {
		__u64 copies = read_python_word(thread, code + layout->code_copies) + PYTHON_CODE_COPIES_START;
		position -= read_python_word(thread, copies + copy_index * sizeof(__u64));
	} else if (layout->code_instructions) {
		position -= code + layout->code_instructions;
	} else {
		/* 3.9 counts bytes, and 3.10 instructions of two bytes. */
		position <<= layout->minor_version - 9;
	}
	return (__s32)(position << 1) >> 1;
}

/* Makes `cframe` the current one, and notes the frame at which the one before it takes over. */
static __always_inline void enter_cframe(const struct python_thread *thread, __u64 cframe)
{
	const struct python_layout *layout = &thread->process->layout;
	thread->work->cframe = cframe;
	__u64 previous = read_python_word(thread, cframe + layout->cframe_previous);
	thread->work->outer_frame = previous ? read_python_word(thread, previous + layout->cframe_frame) : 0;
}

/* Copies one frame, and moves on to its caller. Returns false if the frame cannot be read. */
static __always_inline bool copy_python_frame(const struct python_thread *thread)
{
	const struct python_layout *layout = &thread->process->layout;
	struct python_workspace *work = thread->work;
	__u64 frame = work->frame;
	if (!load_object(thread, frame, layout->frame_bytes))
		return false;
	work->frame = object_word(thread, layout->frame_previous);
	if (layout->frame_owner &&
	    work->object[layout->frame_owner % PYTHON_OBJECT_LIMIT_BYTES] >= PYTHON_FIRST_ENTRY_OWNER) {
		add_python_entry(thread, frame, PYTHON_MARK_ENTRY);
		return true;
	}
	__u64 code = object_word(thread, layout->frame_code) & ~(__u64)PYTHON_POINTER_TAG_MASK;
	add_python_entry(thread, code, frame_position(thread, code));
	if (layout->frame_globals)
		add_python_entry(thread, object_word(thread, layout->frame_globals), PYTHON_MARK_GLOBALS);
	/* 3.11 has no frames that mark an entry, but its _PyCFrames serve as well. */
	if (layout->minor_version == 11 && work->frame == work->outer_frame) {
		add_python_entry(thread, work->cframe, PYTHON_MARK_ENTRY);
		enter_cframe(thread, read_python_word(thread, work->cframe + layout->cframe_previous));
	}
	return true;
}

static __always_inline void start_python_state(const struct python_thread *thread, __u64 tstate)
{
	struct python_workspace *work = thread->work;
	work->frame = innermost_python_frame(thread, tstate, &work->cframe);
	if (thread->process->layout.minor_version == 11)
		enter_cframe(thread, work->cframe);
}

/* A bpf_loop() callback that copies one frame, or moves on to the thread's next state. Returns 1 at the end. */
static __attribute__((unused)) long copy_python_entry(__attribute__((unused)) __u32 index, struct python_thread *thread)
{
	struct python_workspace *work = thread->work;
	if (work->frame)
		return !copy_python_frame(thread);
	__u64 tstate = work->states[0];
	if (!tstate)
		return 1;
	work->states[0] = work->states[1];
	work->states[1] = 0;
	if (python_frames_of(thread)->count)
		add_python_entry(thread, 0, PYTHON_MARK_INTERPRETER);
	start_python_state(thread, tstate);
	return 0;
}

/* Returns 0, also if the task is not in a known CPython process, or a negative errno to pass to count_failure(). */
static __always_inline int send_python_frames(struct user_memory memory, __u32 pid, __u32 tid, __u64 time_ns)
{
	struct python_thread thread = { .memory = memory, .process = find_python_process(pid) };
	if (!thread.process || !has_user_stack(memory.task))
		return 0;
	find_python_thread(&thread);
	if (!thread.interpreter)
		return 0;
	skip_unfinished_cframe(&thread);
	/* Each state takes a step of its own. Up to 3.11, each frame may be followed by a mark. */
	__u32 step_count = count_python_frames(&thread, thread.states[0]) +
	                   count_python_frames(&thread, thread.states[1]) + 1 + (thread.states[1] != 0);
	__u32 size_bytes = PYTHON_HEAD_BYTES + 2 * step_count * sizeof(struct python_frame);

	void *ring = current_ring();
	if (!ring)
		return -ENOSPC;
	struct bpf_dynptr reservation;
	int error = predict_reserve_error(ring, size_bytes);
	barrier_var(error);
	bpf_ringbuf_reserve_dynptr(ring, size_bytes, 0, &reservation);
	struct python_record *record = bpf_dynptr_data(&reservation, 0, PYTHON_HEAD_BYTES);
	if (!record) {
		bpf_ringbuf_discard_dynptr(&reservation, BPF_RB_NO_WAKEUP);
		return error;
	}
	record->header.type = RECORD_PYTHON_FRAMES;
	record->header.time_ns = time_ns;
	record->header.thread.tid = tid;
	struct python_workspace *work = &record->workspace;
	work->frame = work->code = work->file = 0;
	work->states[0] = thread.states[0], work->states[1] = thread.states[1];
	thread.record = &reservation;
	thread.work = work;
	struct python_frames *frames = python_frames_of(&thread);
	frames->count = 0;
	bpf_loop(step_count, copy_python_entry, &thread, 0);
	bpf_loop(frames->count, add_fingerprint, &thread, 0);
	frames->is_truncated = work->frame || work->states[0];
	frames->gil = python_gil(&thread);
	frames->is_collecting = is_collecting(&thread, frames->gil);
	bpf_ringbuf_submit_dynptr(&reservation, BPF_RB_NO_WAKEUP);
	return 0;
}

/* send_python_frames() for the current task. It is a global function in python.bpf.c. */
extern int send_own_python_frames(__u32 pid, __u32 tid, __u64 time_ns);

/* send_python_frames() for another task. Only a sleepable program may call it. */
static __noinline __attribute__((unused)) int send_other_python_frames(const struct record_header *header,
                                                                       struct task_struct *task)
{
	return send_python_frames((struct user_memory){ task, true }, header->thread.pid, header->thread.tid,
	                          header->time_ns);
}
