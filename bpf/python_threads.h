/*
 * Finds the PyThreadState of a thread in a CPython process. The entry point is find_python_thread().
 *
 * Each interpreter has a list of its threads' states, newest first, and a state holds the pthread_t of its thread. That
 * is an address at or just below the thread pointer, with glibc as with musl. So the search depends on no layout of the
 * C library, and finds a thread whether or not it holds the GIL.
 */
#pragma once

#include "bpf/python_records.h"
#include "bpf/stack_plan.h"

/* On arm64, the C library's structure for a thread lies below the thread pointer. It is smaller than this. */
#define PTHREAD_LIMIT_BYTES 4096

/*
 * A search takes a step for each interpreter and each state. A thread that runs no Python code would go through the
 * whole list for every snapshot. So after a long search in vain, its next searches are short, one for each
 * PYTHON_SHORT_SEARCH_STEPS of the long one. They still find a state that the thread has just been given.
 */
#define PYTHON_SEARCH_STEPS 8192
#define PYTHON_SHORT_SEARCH_STEPS 32

/*
 * The result of each thread's last search, indexed by its id modulo the size. An entry is one word, so that it is never
 * torn. Its top 16 bits are the rest of the id. The others are the address of the state, or the number of short
 * searches that are left, which is too small to be an address.
 */
#define PYTHON_THREAD_BITS 12
#define PYTHON_ADDRESS_BITS 48
extern __u64 python_threads[1 << PYTHON_THREAD_BITS];

struct python_search {
	/* The interpreter whose list is being searched, the one after it, and the next state in the list. */
	__u64 interpreter;
	__u64 next_interpreter;
	__u64 tstate;
};

struct python_walk {
	/* The next frame, or PYTHON_CYCLE. */
	__u64 frame;
	/* The walk ends at this frame, if not before. */
	__u64 goal;
	/* An earlier frame. A walk that comes back to it goes in a circle. */
	__u64 landmark;
};

#define PYTHON_CYCLE 1

/* A tag in the address of a state: its innermost _PyCFrame has not been filled in yet. */
#define PYTHON_SKIPS_CFRAME 1

/* All the loops share this one context, because there is no BPF stack for one each. */
struct python_thread {
	struct user_memory memory;
	const struct python_process *process;
	/* The states that have frames, of the newest interpreter first, and the interpreter of the first. */
	__u64 states[PYTHON_STATE_LIMIT];
	__u64 interpreter;
	union {
		struct python_search search;
		struct python_walk walk;
		/* While the frames are copied. */
		struct {
			struct bpf_dynptr *record;
			struct python_workspace *work;
		};
	};
};

static __always_inline __u64 read_python_word(const struct python_thread *thread, __u64 address)
{
	return read_user_word(&thread->memory, address);
}

/* Returns the state's innermost frame, or 0. In 3.11 and 3.12, it also sets `*cframe`. */
static __always_inline __u64 innermost_python_frame(const struct python_thread *thread, __u64 tstate, __u64 *cframe)
{
	const struct python_layout *layout = &thread->process->layout;
	__u64 frame = read_python_word(thread, (tstate & ~(__u64)PYTHON_SKIPS_CFRAME) + layout->thread_frame);
	if (!layout->cframe_previous)
		return frame;
	*cframe = tstate & PYTHON_SKIPS_CFRAME ? read_python_word(thread, frame + layout->cframe_previous) : frame;
	return *cframe ? read_python_word(thread, *cframe + layout->cframe_frame) : 0;
}

/* A state that has been freed, or that was made for a thread which has yet to start, has no frames. */
static __always_inline bool is_running_state(const struct python_thread *thread, __u64 tstate)
{
	__u64 id = read_python_word(thread, tstate + thread->process->layout.thread_id), cframe;
	return id && thread_pointer(thread->memory.task) - id < PTHREAD_LIMIT_BYTES &&
	       (innermost_python_frame(thread, tstate, &cframe) ||
	        innermost_python_frame(thread, tstate | PYTHON_SKIPS_CFRAME, &cframe));
}

/* A bpf_loop() callback that tests one state, or moves on to the next interpreter. */
static __attribute__((unused)) long search_python_state(__attribute__((unused)) __u32 index,
                                                        struct python_thread *thread)
{
	struct python_search *search = &thread->search;
	const struct python_layout *layout = &thread->process->layout;
	__u64 tstate = search->tstate;
	if (!tstate) {
		search->interpreter = search->next_interpreter;
		if (!search->interpreter)
			return 1;
		search->next_interpreter = read_python_word(thread, search->interpreter + layout->interpreter_next);
		search->tstate = read_python_word(thread, search->interpreter + layout->interpreter_threads);
		return 0;
	}
	if (!is_running_state(thread, tstate)) {
		search->tstate = read_python_word(thread, tstate + layout->thread_next);
		return 0;
	}
	if (thread->states[0]) {
		thread->states[1] = tstate;
		return 1;
	}
	thread->states[0] = tstate;
	thread->interpreter = search->interpreter;
	search->tstate = unknown_zero;
	return 0;
}

/* If the entry is another thread's, the result is neither an address nor a small number. */
static __always_inline __u64 load_search_result(const struct python_thread *thread)
{
	__u32 tid = thread->memory.task->pid;
	return python_threads[tid % (1 << PYTHON_THREAD_BITS)] ^ (__u64)(tid >> PYTHON_THREAD_BITS)
	                                                                 << PYTHON_ADDRESS_BITS;
}

static __always_inline void store_search_result(const struct python_thread *thread, __u64 result)
{
	__u32 tid = thread->memory.task->pid;
	python_threads[tid % (1 << PYTHON_THREAD_BITS)] = result | (__u64)(tid >> PYTHON_THREAD_BITS)
	                                                                   << PYTHON_ADDRESS_BITS;
}

/* Fills in the states and the interpreter. A thread without frames is given the newest interpreter, if there is one. */
static __always_inline void find_python_thread(struct python_thread *thread)
{
	const struct python_layout *layout = &thread->process->layout;
	thread->states[0] = thread->states[1] = unknown_zero;
	thread->interpreter = read_python_word(thread, thread->process->runtime + layout->runtime_interpreters);
	if (!thread->interpreter)
		return;

	/* With several interpreters, the thread may have entered another one since the last search. */
	thread->states[0] = load_search_result(thread);
	if (may_be_pointer(thread->states[0]) &&
	    !read_python_word(thread, thread->interpreter + layout->interpreter_next) &&
	    is_running_state(thread, thread->states[0]))
		return;

	thread->states[0] = unknown_zero;
	thread->search = (struct python_search){ unknown_zero, thread->interpreter, unknown_zero };
	__u64 last = load_search_result(thread);
	bool is_short = last - 1 < PYTHON_SEARCH_STEPS / PYTHON_SHORT_SEARCH_STEPS;
	__u64 step_count =
		bpf_loop(is_short ? PYTHON_SHORT_SEARCH_STEPS : PYTHON_SEARCH_STEPS, search_python_state, thread, 0);
	store_search_result(thread, thread->states[0] ?: is_short ? last - 1 : step_count / PYTHON_SHORT_SEARCH_STEPS);
}

static __always_inline __u64 python_gil(const struct python_thread *thread)
{
	const struct python_layout *layout = &thread->process->layout;
	return layout->runtime_gil ? thread->process->runtime + layout->runtime_gil
	                           : read_python_word(thread, thread->interpreter + layout->interpreter_gil);
}

/* A bpf_loop() callback that returns 1 if the collector has marked the first or the last object of a generation. */
static __attribute__((unused)) long find_examined_object(__u32 index, struct python_thread *thread)
{
	__u64 list = thread->interpreter + thread->process->layout.interpreter_generations +
	             (__u64)(index / 2) * PYTHON_GENERATION_BYTES;
	__u64 object = read_python_word(thread, list + (__u64)(index % 2) * PYTHON_GC_PREVIOUS) & ~7ULL;
	return (read_python_word(thread, object + PYTHON_GC_PREVIOUS) & PYTHON_GC_IS_EXAMINED) != 0;
}

/*
 * Whether the thread is searching for unreachable objects. The interpreter's flag does not tell, because it stays set
 * while a finalizer lets other threads run. But a generation has marked objects only during the search, in which the
 * GIL is never released.
 */
static __always_inline bool is_collecting(struct python_thread *thread, __u64 gil)
{
	const struct python_layout *layout = &thread->process->layout;
	if (!layout->interpreter_generations ||
	    !(__u32)read_python_word(thread, thread->interpreter + layout->interpreter_is_collecting) ||
	    read_python_word(thread, gil + PYTHON_GIL_HOLDER) != thread->states[0])
		return false;
	/* bpf_loop() returns the number of calls. The extra one, for the permanent generation, finds no marks. */
	const long end_count = 2L * PYTHON_GENERATION_COUNT;
	return bpf_loop(end_count + 1, find_examined_object, thread, 0) <= end_count;
}
