/*
 * Markers for the spperf profiler. A marker is a macro that you put into your code to name a span of time, an instant
 * or a value. While spperf records the program, the markers appear in the recording beside its samples.
 *
 * This header needs C99 or C++11, with gcc or clang. There is no library to link.
 *
 * Spans on one thread:
 *
 *	SPPERF_SCOPE("parse");              A span from here to the end of the enclosing block.
 *	SPPERF_SCOPE_TAG("query", sql);     The same, with a tag: a string that describes this one instance.
 *	SPPERF_FUNCTION();                  Like SPPERF_SCOPE(), with the qualified name of the enclosing function.
 *	SPPERF_BEGIN("load");               Begins a span that lasts until the matching SPPERF_END().
 *	SPPERF_BEGIN_TAG("load", path);     The same, with a tag.
 *	SPPERF_BEGIN_NAMED(text, length);   The same, with a name that need not end in NUL.
 *	SPPERF_END();                       Ends the innermost open span of this thread.
 *	SPPERF_FRAME();                     Ends the previous span named "frame", and begins the next one.
 *
 * Async spans, which can move between threads. `id` is an integer or a pointer that you choose:
 *
 *	SPPERF_ASYNC_BEGIN("request", id);  Begins a span that any thread may end. Spans with the same id nest.
 *	SPPERF_ASYNC_END(id);               Ends the innermost open span with this id.
 *	SPPERF_ASYNC_RESUME(id);            Says that this thread starts to work for that span.
 *	SPPERF_ASYNC_SUSPEND(id);           Says that this thread stops working for that span.
 *
 * Other markers:
 *
 *	SPPERF_MARK("cache flushed");       Records an instant.
 *	SPPERF_COUNTER("queue", depth);     Records the current value of a counter, as a double.
 *	SPPERF_THREAD_NAME("render");       Gives this thread a name in the recording.
 *	if (SPPERF_ACTIVE()) { ... }        Runs code only while markers are recorded, such as code that builds a tag.
 *
 * While nothing records the program, a marker costs one load and one branch, and its arguments are not evaluated. So
 *the arguments must not have side effects that the program needs.
 *
 * A name or a tag may be any string. A literal name is cheapest. Every other string is copied, so you may change or
 * free it after the marker.
 *
 * A marker makes no system call, takes no lock, allocates no memory and does not change errno. So you can use it
 * wherever C code runs: in a signal handler, after fork() or vfork(), inside malloc(), and under seccomp.
 *
 * Markers compile to nothing if SPPERF_DISABLE is defined, and on any platform but 64-bit Linux on x86 or Arm.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef SPPERF_H
#define SPPERF_H

#include <stddef.h>
#include <stdint.h>

/* SPPERF_ENABLED is 1 if the markers are compiled in, and 0 if they compile to nothing. */
#if !defined(SPPERF_DISABLE) && defined(__linux__) && defined(__GNUC__) && defined(__LP64__) &&                        \
	(defined(__x86_64__) || defined(__AARCH64EL__))
#define SPPERF_ENABLED 1
#else
#define SPPERF_ENABLED 0
#endif

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The markers as functions, for languages that cannot use the macros. To call these, link with libspperf. Each works
 * like the macro of the same name, except that it copies every string and records no file and line.
 */
int spperf_active(void);
void spperf_begin(const char *name);
void spperf_begin_tag(const char *name, const char *tag);
void spperf_begin_named(const char *text, size_t length);
void spperf_end(void);
void spperf_async_begin(const char *name, uint64_t id);
void spperf_async_end(uint64_t id);
void spperf_async_resume(uint64_t id);
void spperf_async_suspend(uint64_t id);
void spperf_mark(const char *name);
void spperf_frame(void);
void spperf_counter(const char *name, double value);
void spperf_thread_name(const char *name);

#ifdef __cplusplus
}
#endif

#if SPPERF_ENABLED

/*
 * How many threads get a marker buffer, which takes 33 KiB. Markers still work in further threads, but are slower
 * there. To change the number, define this macro before you include the header. If the program and its libraries were
 * built with different numbers, the first of them to be initialized decides for the whole process.
 */
#ifndef SPPERF_THREAD_BUFFERS
#define SPPERF_THREAD_BUFFERS 512
#endif

#define SPPERF_ACTIVE() (__builtin_expect(spperf_v2_module.semaphores.any != 0, 0) && spperf_v2_is_traced())
#define SPPERF_SCOPE(name)                                                                                             \
	SPPERF_V2_SCOPE(SPPERF_V2_IS_LITERAL(name) ? spperf_v2_open(SPPERF_V2_HERE, name)                              \
	                                           : SPPERF_V2_COPIED(SPPERF_V2_SCOPE_BEGIN, name, 0))
#define SPPERF_SCOPE_TAG(name, tag) SPPERF_V2_SCOPE(SPPERF_V2_TAGGED(SPPERF_V2_SCOPE_BEGIN, name, tag))
#define SPPERF_FUNCTION() SPPERF_V2_SCOPE(spperf_v2_open_function(SPPERF_V2_HERE, SPPERF_V2_THIS_FUNCTION, __func__))
#define SPPERF_BEGIN(name) SPPERF_V2_IF_ACTIVE(SPPERF_V2_NAMED(SPPERF_V2_BEGIN, name, 0))
#define SPPERF_BEGIN_TAG(name, tag) SPPERF_V2_IF_ACTIVE(SPPERF_V2_TAGGED(SPPERF_V2_BEGIN, name, tag))
#define SPPERF_BEGIN_NAMED(text, length) SPPERF_V2_IF_ACTIVE(spperf_v2_begin_named(SPPERF_V2_HERE, text, length))
#define SPPERF_END() SPPERF_V2_UNNAMED(SPPERF_V2_END, 0)
#define SPPERF_ASYNC_BEGIN(name, id) SPPERF_V2_IF_ACTIVE(SPPERF_V2_NAMED(SPPERF_V2_ASYNC_BEGIN, name, SPPERF_V2_ID(id)))
#define SPPERF_ASYNC_END(id) SPPERF_V2_UNNAMED(SPPERF_V2_ASYNC_END, SPPERF_V2_ID(id))
#define SPPERF_ASYNC_RESUME(id) SPPERF_V2_UNNAMED(SPPERF_V2_ASYNC_RESUME, SPPERF_V2_ID(id))
#define SPPERF_ASYNC_SUSPEND(id) SPPERF_V2_UNNAMED(SPPERF_V2_ASYNC_SUSPEND, SPPERF_V2_ID(id))
#define SPPERF_MARK(name) SPPERF_V2_IF_ACTIVE(SPPERF_V2_NAMED(SPPERF_V2_MARK, name, 0))
#define SPPERF_FRAME() SPPERF_V2_UNNAMED(SPPERF_V2_FRAME, 0)
#define SPPERF_COUNTER(name, value)                                                                                    \
	SPPERF_V2_IF_ACTIVE(SPPERF_V2_NAMED(SPPERF_V2_COUNTER, name, spperf_v2_bits((double)(value))))
/* A literal name is stored even while nothing records, since most threads are named before a recorder attaches. */
#define SPPERF_THREAD_NAME(name) (SPPERF_V2_IS_LITERAL(name) || SPPERF_ACTIVE() ? spperf_v2_name_thread(name) : (void)0)

/*
 * Everything below is private, and applications must not use it. It implements version 2 of the span protocol, which
 * docs/span-protocol.md describes. Nothing that a recorder can see of it ever changes: a different layout gets new
 * probes and new names.
 *
 * A module is an executable or a shared library that has markers. A recorder is a running spperf. Each marker makes one
 * record, and a record's `place` is the address of the marker's "FILE:LINE" string.
 *
 * Whatever would be unsafe in a marker is done once, in the module's constructor at the end of this file. The
 * constructor reserves the memory for all threads. It also maps the page with the probes a second time, outside the
 * program's text, and markers fire the probes there. That is because a program may copy its text to huge pages, and a
 * copied breakpoint would kill it.
 *
 * At first, a thread sends each record directly through the probe, and the kernel adds the time. The thread then asks
 * the recorder which clock it may read. Once it has a clock, it appends its records to a ring in its own buffer, and
 * hands them over in batches.
 */

#include <errno.h>

#define SPPERF_V2_TEXT_(token) #token
#define SPPERF_V2_TEXT(token) SPPERF_V2_TEXT_(token)
#define SPPERF_V2_JOIN_(left, right) left##right
#define SPPERF_V2_JOIN(left, right) SPPERF_V2_JOIN_(left, right)
#define SPPERF_V2_HERE (__FILE__ ":" SPPERF_V2_TEXT(__LINE__))
#ifdef __cplusplus
#define SPPERF_V2_THIS_FUNCTION __PRETTY_FUNCTION__
#else
#define SPPERF_V2_THIS_FUNCTION __func__
#endif
#define SPPERF_V2_ID(id) ((uint64_t)(id))
#define SPPERF_V2_IS_LITERAL(name) __builtin_constant_p(name)
#define SPPERF_V2_IF_ACTIVE(call) (SPPERF_ACTIVE() ? (void)(call) : (void)0)
#define SPPERF_V2_UNNAMED(kind, value) SPPERF_V2_IF_ACTIVE(spperf_v2_emit(kind, SPPERF_V2_HERE, SPPERF_V2_NULL, value))
#define SPPERF_V2_COPIED(kind, name, value)                                                                            \
	spperf_v2_emit_text((kind) | SPPERF_V2_COPIED_NAME, SPPERF_V2_HERE, name, value, SPPERF_V2_NULL)
#define SPPERF_V2_NAMED(kind, name, value)                                                                             \
	(SPPERF_V2_IS_LITERAL(name) ? spperf_v2_emit(kind, SPPERF_V2_HERE, name, value)                                \
	                            : SPPERF_V2_COPIED(kind, name, value))
#define SPPERF_V2_TAGGED(kind, name, tag)                                                                              \
	spperf_v2_emit_text((kind) | (SPPERF_V2_IS_LITERAL(name) ? 0 : SPPERF_V2_COPIED_NAME), SPPERF_V2_HERE, name,   \
	                    0, tag)
#define SPPERF_V2_SCOPE(begin)                                                                                         \
	const char *SPPERF_V2_JOIN(spperf_scope_, __COUNTER__) __attribute__((cleanup(spperf_v2_end_scope), unused)) = \
		SPPERF_ACTIVE() ? (begin) : SPPERF_V2_NULL

/* The top byte of a record's first word holds one of these kinds, and the flags that follow them. */
#define SPPERF_V2_SCOPE_BEGIN 0U
#define SPPERF_V2_BEGIN 1U
#define SPPERF_V2_ASYNC_BEGIN 2U
#define SPPERF_V2_COUNTER 3U
#define SPPERF_V2_MARK 4U
#define SPPERF_V2_THREAD_NAME 5U
#define SPPERF_V2_END 6U
#define SPPERF_V2_SCOPE_END 7U
#define SPPERF_V2_ASYNC_END 8U
#define SPPERF_V2_ASYNC_RESUME 9U
#define SPPERF_V2_ASYNC_SUSPEND 10U
#define SPPERF_V2_FRAME 11U
#define SPPERF_V2_CALL 12U
#define SPPERF_V2_RETURN 13U
#define SPPERF_V2_KIND_MASK 0x1fU
/* The record's time is in ticks of the TSC, and not in nanoseconds. */
#define SPPERF_V2_TSC 0x20U
/* The record holds the text of its name, and not the address of a literal. */
#define SPPERF_V2_COPIED_NAME 0x40U
/* The record's name is the signature of the enclosing function, from which the recorder derives the span's name. */
#define SPPERF_V2_FUNCTION_NAME 0x80U

/* Sets of kinds, with one bit for each: the kinds that have a name, that have a value, and that end something. */
#define SPPERF_V2_IS(kind, set) (((set) >> (SPPERF_V2_KIND_MASK & (kind))) & 1U)
#define SPPERF_V2_WITH_NAME 0x003fU
#define SPPERF_V2_WITH_VALUE 0x070cU
#define SPPERF_V2_ENDING 0x25c0U

#define SPPERF_V2_NAME_LIMIT 512U
#define SPPERF_V2_TAG_LIMIT 1024U
#define SPPERF_V2_THREAD_NAME_SIZE 64U
/* Each recorder probes one of the no-ops at "ready_v2". That one is its slot: its id modulo this number. */
#define SPPERF_V2_SLOTS 64U
/* The table of threads has 2 to the power of this many entries. */
#define SPPERF_V2_THREAD_BITS 12
/* How many entries of the table of threads are searched for one thread. */
#define SPPERF_V2_SEARCH_LIMIT 16U
#define SPPERF_V2_LEASES 64U
#define SPPERF_V2_RING_WORDS 4096U
/* A thread hands its records over when its ring holds this many words. */
#define SPPERF_V2_BATCH_WORDS 2560U
/* How much of the ring signal handlers may fill. The rest is kept for the records that they have interrupted. */
#define SPPERF_V2_NESTED_WORDS 3584U
/* Adding this to a cursor counts one more record. */
#define SPPERF_V2_ONE_RECORD (1UL << 32)
/*
 * A recorder answers with its slot, plus SPPERF_V2_SLOTS times one of these, which says what clock the thread may read.
 */
#define SPPERF_V2_NO_CLOCK 1U
#define SPPERF_V2_MONOTONIC_CLOCK 2U
#define SPPERF_V2_TSC_CLOCK 3U
/*
 * A thread sends this many records directly before it asks for a clock. A thread that forbids itself a clock, as with a
 * seccomp filter, usually does so early, and the answer must take that into account.
 */
#define SPPERF_V2_FIRST_RECORDS 32U
/* If the process has sent this many records and no recorder has answered, it switches its markers off. */
#define SPPERF_V2_UNANSWERED_LIMIT 16384U
/*
 * The length of a lease, in ticks of either clock. A thread that has not fired a module's probe for this long fires it
 * before its next record, so that a new recorder finds the thread.
 */
#define SPPERF_V2_LEASE (1UL << 23)
/* If a record is still unfinished after this many ticks, a signal handler has interrupted it and left by longjmp(). */
#define SPPERF_V2_ABANDONED (1L << 28)

/* Attributes that keep instrumentation and sanitizers out of the functions in this header. */
#ifdef __clang__
#define SPPERF_V2_PLAIN no_instrument_function, no_sanitize("address", "thread", "memory")
#else
#define SPPERF_V2_PLAIN no_instrument_function, no_sanitize_address, no_sanitize_thread
#endif
#define SPPERF_V2_HIDDEN __attribute__((visibility("hidden")))
#define SPPERF_V2_INLINE extern __inline__ __attribute__((gnu_inline, always_inline, SPPERF_V2_PLAIN))

/* A function with SPPERF_V2_SHARED exists once in each module, however many of its source files include this header. */
#pragma GCC diagnostic push
#ifdef __cplusplus
#define SPPERF_V2_NULL nullptr
#define SPPERF_V2_SHARED inline SPPERF_V2_HIDDEN __attribute__((noinline, nothrow, SPPERF_V2_PLAIN))
#pragma GCC diagnostic ignored "-Wold-style-cast"
extern "C" {
#else
#define SPPERF_V2_NULL ((void *)0)
#define SPPERF_V2_SHARED SPPERF_V2_HIDDEN __attribute__((weak, noinline, nothrow, SPPERF_V2_PLAIN))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wmissing-declarations"
#pragma GCC diagnostic ignored "-Wdeclaration-after-statement"
#endif
#pragma GCC diagnostic ignored "-Woverlength-strings"
#pragma GCC diagnostic ignored "-Wstack-protector"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstack-usage="
#endif
#if __GNUC__ >= 7 || (defined(__clang_major__) && __clang_major__ >= 10)
#pragma GCC diagnostic ignored "-Walloca"
#endif

/*
 * A word in which a recorder answers the target. A recorder writes to no other memory, and it changes `value` only if
 * `seal` matches the mailbox's address.
 */
struct spperf_v2_mailbox {
	volatile uint32_t value;
	volatile uint32_t seal;
};

/* When a thread last fired the probe of the module with this number. */
struct spperf_v2_lease {
	uint64_t module_number;
	uint64_t renewed_at;
};

/*
 * One thread's ring of records, which all modules share. Positions in it are cursors, which count records in their
 * upper 32 bits and words in their lower 32. Only the owning thread writes here, but its signal handlers may do so at
 * any instruction.
 */
struct spperf_v2_buffer {
	/* Changes whenever a thread takes over the buffer, so that a recorder can tell one owner from the next. */
	volatile uint64_t claimed_at;
	/*
	 * Cursors. The records before them have been passed to the probe, are complete, and have been begun,
	 * respectively.
	 */
	volatile uint64_t handed_over;
	volatile uint64_t published;
	volatile uint64_t reserved;
	/* The time of the record that is being written, or 0. */
	volatile uint64_t writing_since;
	/* The cursor to which the others last jumped, in order to skip records that a longjmp() left unfinished. */
	volatile uint64_t abandoned_until;
	uint64_t unused[2];
	uint64_t words[SPPERF_V2_RING_WORDS];
	volatile struct spperf_v2_lease leases[SPPERF_V2_LEASES];
};

/*
 * An entry in the table of threads, found by the thread pointer. The table replaces thread-local variables, because in
 * a library from dlopen() the C library allocates those at their first use. A later thread with the same thread pointer
 * takes over the entry.
 */
struct spperf_v2_thread {
	volatile uintptr_t pointer;
	volatile uint32_t tid;
	/* Counts up to SPPERF_V2_FIRST_RECORDS. */
	uint32_t sent_directly;
	struct spperf_v2_mailbox clock;
	struct spperf_v2_buffer *volatile buffer;
	volatile char name[SPPERF_V2_THREAD_NAME_SIZE];
};

/* The state that all modules of a process share. It is never unmapped. The threads' buffers follow it in memory. */
struct spperf_v2_process {
	/*
	 * Not 0 while this process's markers are switched on. A semaphore alone cannot say that, because the kernel
	 * sets it in every process that maps the file.
	 */
	struct spperf_v2_mailbox is_on;
	/* The offset from a thread pointer to where the C library keeps that thread's id. */
	intptr_t tid_offset;
	/* The slots of the recorders that were attached when the process last switched itself off. */
	uint64_t unanswering_recorders;
	/*
	 * The main thread's thread pointer, or 0; and its name, which is kept when the process forks to become a
	 * daemon.
	 */
	uintptr_t main_pointer;
	volatile char main_name[SPPERF_V2_THREAD_NAME_SIZE];
	uint32_t buffer_limit;
	uint32_t module_count;
	/* A constructor has timed out waiting for a recorder, so later constructors do not wait. */
	uint32_t has_waited_in_vain;
	uint8_t rest_of_largest_page[65536 - 108];

	/*
	 * From here on, the memory is zeroed in a forked child (MADV_WIPEONFORK). This mailbox holds the answer of a
	 * recorder that has the process as a target.
	 */
	struct spperf_v2_mailbox recorder;
	uint32_t unanswered_count;
	uint32_t buffer_count;
	uint8_t rest_of_cache_line[48];
	struct spperf_v2_thread threads[1U << SPPERF_V2_THREAD_BITS];
};

/* The state of one module. It is defined in the assembly below. */
struct spperf_v2_module_state {
	/* The kernel counts here how many tracers are attached to each probe. */
	volatile union {
		uint64_t any;
		struct {
			uint16_t ready, unused, span_begin, span_end;
		} of;
	} semaphores;
	/*
	 * 0 until the constructor has finished. Then it is 1 if the recorders that it waited for have attached, and
	 * otherwise 2.
	 */
	volatile uint8_t start;
	uint8_t unused[3];
	uint32_t number;
	/* Points to the process's `is_on`, or to `always_on` below while there is no process state. */
	const struct spperf_v2_mailbox *volatile is_on;
	/* NULL if the process state could not be created. Every record is then sent directly. */
	struct spperf_v2_process *volatile process;
	/* The code at spperf_v2_probes, in its second mapping if there is one. NULL until the constructor runs. */
	const volatile uint8_t *volatile probes;
	const void *self;
	/* The offset from this struct to spperf_v2_probe_page. */
	int32_t probe_page_offset;
	/* How many markers were dropped because they ran before the constructor. */
	uint32_t dropped_count;
	struct spperf_v2_mailbox always_on;
};

extern SPPERF_V2_HIDDEN struct spperf_v2_module_state spperf_v2_module;
extern SPPERF_V2_HIDDEN const uint8_t spperf_v2_probes[];
/* The page over which the probes are mapped a second time. It lies inside the module, so that dlclose() unmaps it. */
extern SPPERF_V2_HIDDEN uint8_t spperf_v2_probe_page[];

/*
 * Fires the probe "batch_v2". If `count` is 0, `records` is a thread's buffer, and otherwise it is `count` words of
 * records. If `records` is NULL, the call reports that `count` records were dropped. `question` is NULL, or a mailbox
 * in which the caller wants a recorder's answer.
 */
SPPERF_V2_HIDDEN void spperf_v2_fire(const void *records, struct spperf_v2_module_state *module, uint64_t count,
                                     const struct spperf_v2_mailbox *question);
/* The probes "span_begin" and "span_end" are for other tracers, such as bpftrace and perf. */
SPPERF_V2_HIDDEN void spperf_v2_probe_span_begin(const char *name, const char *place);
SPPERF_V2_HIDDEN void spperf_v2_probe_span_end(void);

/* clang-format off */
#ifdef __x86_64__
#define SPPERF_V2_TWO_ARGUMENTS "8@%rdi 8@%rsi"
#define SPPERF_V2_FOUR_ARGUMENTS SPPERF_V2_TWO_ARGUMENTS " 8@%rdx 8@%rcx"
#define SPPERF_V2_PAGE "4096"
/*
 * These two are endbr64 and jmp *32(%rsi). They are written as bytes, to suit old assemblers and both assembly
 * syntaxes.
 */
#define SPPERF_V2_BRANCH_TARGET ".byte 0xf3, 0x0f, 0x1e, 0xfa\n"
#define SPPERF_V2_JUMP_TO_PROBES ".byte 0xff, 0x66, 0x20\n"
#define SPPERF_V2_BY_MACHINE(x86, arm) (x86)
#else
#define SPPERF_V2_TWO_ARGUMENTS "8@x0 8@x1"
#define SPPERF_V2_FOUR_ARGUMENTS SPPERF_V2_TWO_ARGUMENTS " 8@x2 8@x3"
#define SPPERF_V2_PAGE "65536"
/* bti c */
#define SPPERF_V2_BRANCH_TARGET "hint 34\n"
#define SPPERF_V2_JUMP_TO_PROBES "ldr x16, [x1, 32]\nbr x16\n"
#define SPPERF_V2_BY_MACHINE(x86, arm) (arm)
#endif

/*
 * Offsets from spperf_v2_probes: of a signature by which the constructor checks that it has opened the right file, and
 * of the no-ops of the probe "ready_v2".
 */
#define SPPERF_V2_SIGNATURE_OFFSET 16
#define SPPERF_V2_SIGNATURE 0x3276667265707073UL /* "spperfv2" */
#define SPPERF_V2_READY_OFFSET 32U
#define SPPERF_V2_NOP_SIZE SPPERF_V2_BY_MACHINE(1U, 4U)
#define SPPERF_V2_NOP_FIRST_BYTE SPPERF_V2_BY_MACHINE(0x90, 0x1f)

#define SPPERF_V2_SECTION(name, flags, type) ".pushsection " name ",\"" flags "G\",%" type ",spperf_v2_module,comdat\n"
#define SPPERF_V2_SYMBOL(name, type) ".weak " name "\n.hidden " name "\n.type " name ",%" type "\n" name ":\n"
#define SPPERF_V2_ROUTINE(name, body) \
	SPPERF_V2_SYMBOL(name, "function") ".cfi_startproc\n" body "ret\n.cfi_endproc\n.size " name ",.-" name "\n"
#define SPPERF_V2_PROBE(name, semaphore, arguments) \
	"990: nop\n" \
	SPPERF_V2_SECTION(".note.stapsdt", "", "note") \
	".balign 4\n.4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n" \
	"991: .8byte 990b, _.stapsdt.base, " semaphore "\n" \
	".asciz \"spperf\"\n.asciz \"" name "\"\n.asciz \"" arguments "\"\n" \
	"992: .balign 4\n.popsection\n"

/*
 * Defines the module's state and its probes, once in each module.
 *
 * The semaphores lie at the start of a page. The kernel finds them by their file offset, and would pick the wrong
 * mapping if two writable segments shared their page, as they can with lld.
 *
 * The last note lets modules find each other. It also refers to .stapsdt.base, so that the linker does not discard that
 * section as unused.
 */
__asm__(".ifndef spperf_v2_module\n"
	".ifndef _.stapsdt.base\n"
	".pushsection .stapsdt.base,\"aG\",%progbits,.stapsdt.base,comdat\n"
	".weak _.stapsdt.base\n.hidden _.stapsdt.base\n_.stapsdt.base: .space 1\n.size _.stapsdt.base,1\n.popsection\n"
	".endif\n"
	SPPERF_V2_SECTION(".probes", "aw", "progbits")
	".balign " SPPERF_V2_PAGE "\n"
	SPPERF_V2_SYMBOL("spperf_v2_module", "object")
	".8byte 0, 0, spperf_v2_module+56, 0, 0, spperf_v2_module\n.4byte spperf_v2_probe_page-.+48, 0, 1, 0\n"
	".size spperf_v2_module,64\n.popsection\n"
	SPPERF_V2_SECTION(".data.rel.ro.spperf_v2_probe_page", "aw", "progbits")
	".balign " SPPERF_V2_PAGE "\n"
	SPPERF_V2_SYMBOL("spperf_v2_probe_page", "object") ".zero " SPPERF_V2_PAGE "\n.popsection\n"
	SPPERF_V2_SECTION(".text.spperf_v2_probes", "ax", "progbits")
	".balign 512\n"
	SPPERF_V2_ROUTINE("spperf_v2_probes",
		SPPERF_V2_BRANCH_TARGET SPPERF_V2_PROBE("batch_v2", "0", SPPERF_V2_FOUR_ARGUMENTS))
	".balign 16\n.ascii \"spperfv2\"\n.balign 16\n"
	SPPERF_V2_ROUTINE("spperf_v2_never_called",
		SPPERF_V2_PROBE("ready_v2", "spperf_v2_module", "") ".rept 63\nnop\n.endr\n")
	SPPERF_V2_ROUTINE("spperf_v2_fire", SPPERF_V2_JUMP_TO_PROBES)
	SPPERF_V2_ROUTINE("spperf_v2_probe_span_begin",
		SPPERF_V2_PROBE("span_begin", "spperf_v2_module+4", SPPERF_V2_TWO_ARGUMENTS))
	SPPERF_V2_ROUTINE("spperf_v2_probe_span_end", SPPERF_V2_PROBE("span_end", "spperf_v2_module+6", ""))
	".popsection\n"
	SPPERF_V2_SECTION(".note.spperf", "a", "note")
	".balign 4\n.4byte 7, 12, 2\n.asciz \"spperf\"\n.balign 4\n"
	".4byte spperf_v2_module-.\n.4byte _.stapsdt.base-.\n.4byte spperf_v2_probes-.\n.popsection\n"
	".endif\n");
/* clang-format on */

/*
 * The C library's types and functions are declared here under private names, because strict C99 hides some of them.
 * These three are Elf64_Phdr, the start of struct dl_phdr_info, and struct timespec.
 */
struct spperf_v2_segment {
	uint32_t type, flags;
	uint64_t offset, address, physical_address, file_size, memory_size, alignment;
};

struct spperf_v2_image {
	uintptr_t bias;
	const char *path;
	const struct spperf_v2_segment *segments;
	uint16_t segment_count;
};

struct spperf_v2_timespec {
	long seconds, nanoseconds;
};

/* Markers call only the first two, which the constructor has already bound. Only the constructor calls the others. */
#pragma GCC visibility push(default)
int spperf_v2_clock_gettime(int clock, struct spperf_v2_timespec *time) __asm__("clock_gettime");
size_t spperf_v2_strnlen(const char *text, size_t limit) __asm__("strnlen");
int spperf_v2_each_image(int (*visit)(struct spperf_v2_image *, size_t, void *), void *) __asm__("dl_iterate_phdr");
unsigned long spperf_v2_getauxval(unsigned long type) __asm__("getauxval");
char *spperf_v2_getenv(const char *name) __asm__("getenv");
uintptr_t spperf_v2_pthread_self(void) __asm__("pthread_self");
#pragma GCC visibility pop

/* Whether this process's markers are switched on, or another tracer is attached to "span_begin" or "span_end". */
SPPERF_V2_INLINE int spperf_v2_is_traced(void)
{
	return (spperf_v2_module.semaphores.any >> 32 | spperf_v2_module.is_on->value) != 0;
}

SPPERF_V2_SHARED uint64_t spperf_v2_monotonic_ns(void)
{
	struct spperf_v2_timespec now;
	now.seconds = now.nanoseconds = 0;
	spperf_v2_clock_gettime(1 /* CLOCK_MONOTONIC */, &now);
	return (uint64_t)now.seconds * 1000000000U + (uint64_t)now.nanoseconds;
}

SPPERF_V2_INLINE uint64_t spperf_v2_now(unsigned kind)
{
#ifdef __x86_64__
	if (__builtin_expect(kind & SPPERF_V2_TSC, SPPERF_V2_TSC))
		return __builtin_ia32_rdtsc();
#endif
	(void)kind;
	return spperf_v2_monotonic_ns();
}

/*
 * Whether the recorder with this slot is attached to a module, which shows as a breakpoint in place of the slot's
 * no-op.
 */
SPPERF_V2_INLINE int spperf_v2_is_attached(const volatile uint8_t *probes, uint32_t slot)
{
	return probes[SPPERF_V2_READY_OFFSET + slot % SPPERF_V2_SLOTS * SPPERF_V2_NOP_SIZE] != SPPERF_V2_NOP_FIRST_BYTE;
}

/* Returns a mask with a bit for each slot whose recorder is attached. */
SPPERF_V2_SHARED uint64_t spperf_v2_recorders(const volatile uint8_t *probes)
{
	uint64_t slots = 0;
	for (uint32_t slot = 0; slot < SPPERF_V2_SLOTS; slot++)
		slots |= (uint64_t)spperf_v2_is_attached(probes, slot) << slot;
	return slots;
}

/* The clock that the answer in a mailbox allows. It is 0 if there is no answer, or if its recorder has detached. */
SPPERF_V2_INLINE uint32_t spperf_v2_answer(const struct spperf_v2_mailbox *mailbox)
{
	uint32_t value = mailbox->value;
	return spperf_v2_is_attached(spperf_v2_module.probes, value) ? value / SPPERF_V2_SLOTS : 0;
}

SPPERF_V2_INLINE struct spperf_v2_mailbox *spperf_v2_seal(struct spperf_v2_mailbox *mailbox)
{
	mailbox->seal = (uint32_t)((uintptr_t)mailbox >> 3) ^ 0x73707066U;
	return mailbox;
}

SPPERF_V2_INLINE uintptr_t spperf_v2_thread_pointer(void)
{
	uintptr_t pointer;
#ifdef __x86_64__
	__asm__ __volatile__("mov {%%fs:0, %0|%0, qword ptr fs:[0]}" : "=r"(pointer));
#else
	__asm__ __volatile__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
	return pointer;
}

SPPERF_V2_INLINE uint32_t spperf_v2_tid(const struct spperf_v2_process *process, uintptr_t pointer)
{
	return *(const volatile uint32_t *)(pointer + (uintptr_t)process->tid_offset);
}

SPPERF_V2_INLINE struct spperf_v2_thread *spperf_v2_entry(struct spperf_v2_process *process, uintptr_t pointer,
                                                          unsigned step)
{
	uint64_t hash = pointer * 0x9e3779b97f4a7c15UL >> (64 - SPPERF_V2_THREAD_BITS);
	return &process->threads[(hash + step) % (1U << SPPERF_V2_THREAD_BITS)];
}

/*
 * Makes the calling thread the owner of a buffer. Any records of the previous owner were read when that thread ended.
 */
SPPERF_V2_INLINE void spperf_v2_claim(struct spperf_v2_buffer *buffer)
{
	buffer->claimed_at = buffer->claimed_at + 1;
	__atomic_thread_fence(__ATOMIC_RELEASE);
	uint64_t reserved = buffer->reserved;
	buffer->handed_over = reserved;
	buffer->published = reserved;
	buffer->writing_since = 0;
	for (unsigned i = 0; i < SPPERF_V2_LEASES; i++)
		buffer->leases[i].module_number = 0;
}

/*
 * The calling thread's entry in the table of threads, or NULL if the table has no room for it. A child of vfork()
 * shares its parent's entry, which is safe because the parent is suspended meanwhile.
 */
SPPERF_V2_SHARED struct spperf_v2_thread *spperf_v2_this_thread(struct spperf_v2_process *process)
{
	uintptr_t pointer = spperf_v2_thread_pointer();
	for (unsigned step = 0; step < SPPERF_V2_SEARCH_LIMIT; step++) {
		struct spperf_v2_thread *thread = spperf_v2_entry(process, pointer, step);
		if (!thread->pointer)
			(void)__sync_val_compare_and_swap(&thread->pointer, 0, pointer);
		if (thread->pointer != pointer)
			continue;
		uint32_t tid = spperf_v2_tid(process, pointer);
		if (thread->tid != tid) {
			struct spperf_v2_buffer *buffer = thread->buffer;
			thread->clock.value = 0;
			thread->sent_directly = 0;
			thread->name[0] = 0;
			for (unsigned i = 0; pointer == process->main_pointer && i < SPPERF_V2_THREAD_NAME_SIZE; i++)
				thread->name[i] = process->main_name[i];
			if (buffer)
				spperf_v2_claim(buffer);
			thread->tid = tid;
		}
		return thread;
	}
	return SPPERF_V2_NULL;
}

/* The thread's buffer, which it takes at the first call. Returns NULL if all buffers are taken. */
SPPERF_V2_INLINE struct spperf_v2_buffer *spperf_v2_buffer_of(struct spperf_v2_process *process,
                                                              struct spperf_v2_thread *thread)
{
	if (!thread->buffer && __atomic_load_n(&process->buffer_count, __ATOMIC_RELAXED) < process->buffer_limit) {
		uint32_t index = __atomic_fetch_add(&process->buffer_count, 1, __ATOMIC_RELAXED);
		if (index < process->buffer_limit) {
			struct spperf_v2_buffer *fresh = (struct spperf_v2_buffer *)(void *)(process + 1) + index;
			spperf_v2_claim(fresh);
			/* A signal handler may have given the thread a buffer meanwhile. */
			(void)__sync_val_compare_and_swap(&thread->buffer, SPPERF_V2_NULL, fresh);
		}
	}
	return thread->buffer;
}

/* Advances `reserved` and returns its old value. That is atomic with respect to this thread's signal handlers. */
SPPERF_V2_INLINE uint64_t spperf_v2_reserve(struct spperf_v2_buffer *buffer, uint64_t step)
{
#ifdef __x86_64__
	__asm__ __volatile__("xadd {%0, %1|%1, %0}" : "+r"(step), "+m"(buffer->reserved) : : "memory", "cc");
	return step;
#else
	return __atomic_fetch_add(&buffer->reserved, step, __ATOMIC_ACQUIRE);
#endif
}

struct spperf_v2_record {
	unsigned kind;
	const char *place;
	const char *name;
	/*
	 * The length of a copied name. For a text that is too long, this and `tag_length` are one more than the limit.
	 */
	size_t name_length;
	uint64_t value;
	const char *tag;
	size_t tag_length;
};

/*
 * Sets each field separately, since a compiler may turn a struct initializer or copy into a call of memset or memcpy.
 */
SPPERF_V2_INLINE void spperf_v2_describe(struct spperf_v2_record *record, unsigned kind, const char *place,
                                         const char *name, uint64_t value)
{
	record->kind = kind;
	record->place = place;
	record->name = name;
	record->name_length = 0;
	record->value = value;
	record->tag = SPPERF_V2_NULL;
	record->tag_length = 0;
}

/* Describes the record that carries the thread's name. Returns false if the thread has no name. */
SPPERF_V2_INLINE int spperf_v2_describe_name(struct spperf_v2_record *record, const struct spperf_v2_thread *thread)
{
	spperf_v2_describe(record, SPPERF_V2_THREAD_NAME | SPPERF_V2_COPIED_NAME, SPPERF_V2_NULL, SPPERF_V2_NULL, 0);
	if (!thread)
		return 0;
	record->name = (const char *)(uintptr_t)thread->name;
	record->name_length = spperf_v2_strnlen(record->name, SPPERF_V2_THREAD_NAME_SIZE);
	return record->name_length != 0;
}

SPPERF_V2_INLINE uint64_t spperf_v2_size_words(const struct spperf_v2_record *record)
{
	return 2 + SPPERF_V2_IS(record->kind, SPPERF_V2_WITH_VALUE) + SPPERF_V2_IS(record->kind, SPPERF_V2_WITH_NAME) +
	       (record->name_length + 7) / 8 + (record->tag_length ? 1 + (record->tag_length + 7) / 8 : 0);
}

SPPERF_V2_INLINE void spperf_v2_put(uint64_t *words, uint64_t *at, uint64_t word)
{
	words[(*at)++ % SPPERF_V2_RING_WORDS] = word;
}

SPPERF_V2_INLINE void spperf_v2_put_text(uint64_t *words, uint64_t *at, const char *text, size_t length)
{
	spperf_v2_put(words, at, length);
	for (size_t done = 0; done < length; done += 8) {
		uint64_t word = 0;
		if (length - done >= 8)
			__builtin_memcpy(&word, text + done, 8);
		else
			for (size_t i = length; i > done; i--)
				word = word << 8 | (unsigned char)text[i - 1];
		spperf_v2_put(words, at, word);
	}
}

/* Writes a record at position `at`, and returns the position after it. `clock` is SPPERF_V2_TSC or 0. */
SPPERF_V2_INLINE uint64_t spperf_v2_put_record(uint64_t *words, uint64_t at, const struct spperf_v2_record *record,
                                               unsigned clock, uint64_t now)
{
	spperf_v2_put(words, &at,
	              (uint64_t)(record->kind | clock) << 56 | spperf_v2_size_words(record) << 48 |
	                      ((uintptr_t)record->place << 16 >> 16));
	spperf_v2_put(words, &at, now);
	if (SPPERF_V2_IS(record->kind, SPPERF_V2_WITH_VALUE))
		spperf_v2_put(words, &at, record->value);
	if (record->kind & SPPERF_V2_COPIED_NAME)
		spperf_v2_put_text(words, &at, record->name, record->name_length);
	else if (SPPERF_V2_IS(record->kind, SPPERF_V2_WITH_NAME))
		spperf_v2_put(words, &at, (uintptr_t)record->name);
	if (record->tag_length)
		spperf_v2_put_text(words, &at, record->tag, record->tag_length);
	return at;
}

/*
 * Appends a record to a thread's ring. A marker in a signal handler may have interrupted another marker here. It then
 * leaves it to the interrupted one to publish both records, and if its own record does not fit, it only counts it.
 */
SPPERF_V2_INLINE void spperf_v2_append(struct spperf_v2_buffer *buffer, const struct spperf_v2_record *record,
                                       unsigned clock, uint64_t now)
{
	/*
	 * A thread's name is not counted as a record. It is repeated after each batch, so losing one copy loses
	 * nothing.
	 */
	uint64_t counted = (record->kind & SPPERF_V2_KIND_MASK) == SPPERF_V2_THREAD_NAME ? 0 : SPPERF_V2_ONE_RECORD;
	uint64_t interrupted = buffer->writing_since;
	if (__builtin_expect(!interrupted, 1)) {
		buffer->writing_since = now;
	} else if ((uint32_t)(buffer->reserved - buffer->handed_over) >= SPPERF_V2_NESTED_WORDS) {
		spperf_v2_reserve(buffer, counted);
		return;
	}

	uint64_t at = spperf_v2_reserve(buffer, counted + spperf_v2_size_words(record));
	spperf_v2_put_record(buffer->words, at, record, clock, now);

	while (!interrupted) {
		__atomic_store_n(&buffer->published, buffer->reserved, __ATOMIC_RELEASE);
		buffer->writing_since = 0;
		if (__builtin_expect(buffer->published == buffer->reserved, 1))
			break;
		buffer->writing_since = now;
	}
}

/* Fires the probe, which hands the published records to the recorders, and tells them about this thread and module. */
SPPERF_V2_INLINE void spperf_v2_hand_over(struct spperf_v2_buffer *buffer)
{
	uint64_t handed_over = buffer->handed_over, published = buffer->published;
	spperf_v2_fire(buffer, &spperf_v2_module, 0, SPPERF_V2_NULL);
	/* A signal handler may have handed over more records meanwhile, and the cursor must not move back. */
	if (!buffer->writing_since)
		(void)__sync_val_compare_and_swap(&buffer->handed_over, handed_over, published);
}

SPPERF_V2_INLINE volatile struct spperf_v2_lease *spperf_v2_lease_of(struct spperf_v2_buffer *buffer)
{
	return &buffer->leases[spperf_v2_module.number % SPPERF_V2_LEASES];
}

/* Whether the thread must fire the probe before its next record: its lease has expired, or a full batch is waiting. */
SPPERF_V2_INLINE int spperf_v2_is_due(struct spperf_v2_buffer *buffer, uint64_t now)
{
	volatile struct spperf_v2_lease *lease = spperf_v2_lease_of(buffer);
	return lease->module_number != spperf_v2_module.number || now - lease->renewed_at >= SPPERF_V2_LEASE ||
	       (uint32_t)(buffer->published - buffer->handed_over) >= SPPERF_V2_BATCH_WORDS;
}

/* Hands over the thread's records, renews its lease, skips any abandoned record, and repeats the thread's name. */
SPPERF_V2_SHARED void spperf_v2_renew(struct spperf_v2_thread *thread, struct spperf_v2_buffer *buffer, unsigned clock,
                                      uint64_t now)
{
	spperf_v2_hand_over(buffer);
	spperf_v2_lease_of(buffer)->module_number = spperf_v2_module.number;
	spperf_v2_lease_of(buffer)->renewed_at = now;
	uint64_t writing_since = buffer->writing_since;
	if (writing_since && (int64_t)(now - writing_since) > SPPERF_V2_ABANDONED) {
		uint64_t reserved = buffer->reserved;
		buffer->abandoned_until = reserved;
		buffer->handed_over = reserved;
		buffer->published = reserved;
		buffer->writing_since = 0;
	}

	struct spperf_v2_record name;
	if (spperf_v2_describe_name(&name, thread))
		spperf_v2_append(buffer, &name, clock, now);
}

/*
 * Sends a record directly through the probe, which needs no buffer and no clock. The thread's name goes with it, and if
 * `record` is NULL, only the name is sent. `thread` may be NULL.
 */
SPPERF_V2_SHARED void spperf_v2_send(struct spperf_v2_thread *thread, const struct spperf_v2_record *record,
                                     const struct spperf_v2_mailbox *question)
{
	struct spperf_v2_buffer *buffer = thread ? thread->buffer : SPPERF_V2_NULL;
	if (buffer && buffer->published != buffer->handed_over)
		spperf_v2_hand_over(buffer);

	struct spperf_v2_record name;
	int has_name = spperf_v2_describe_name(&name, thread);
	uint64_t count = spperf_v2_size_words(&name) + (record ? spperf_v2_size_words(record) : 0);
	uint64_t *words = (uint64_t *)__builtin_alloca(8 * count);
	count = has_name ? spperf_v2_put_record(words, 0, &name, 0, 0) : 0;
	if (record)
		count = spperf_v2_put_record(words, count, record, 0, 0);
	if (count)
		spperf_v2_fire(words, &spperf_v2_module, count, question);
}

/*
 * For a thread that has no clock yet: the mailbox for which its next record asks the recorders for an answer, or NULL.
 * It asks first whether the process is a target, and later which clock the thread may read.
 */
SPPERF_V2_INLINE const struct spperf_v2_mailbox *spperf_v2_next_question(struct spperf_v2_process *process,
                                                                         struct spperf_v2_thread *thread)
{
	if (!spperf_v2_answer(&process->recorder)) {
		if (__atomic_add_fetch(&process->unanswered_count, 1, __ATOMIC_RELAXED) < SPPERF_V2_UNANSWERED_LIMIT)
			return spperf_v2_seal(&process->recorder);
		/*
		 * No recorder has answered, so the process is assumed not to be a target. If it is one after all, this
		 * last question tells its recorder that markers are missing.
		 */
		process->is_on.value = 0;
		process->unanswering_recorders = spperf_v2_recorders(spperf_v2_module.probes);
		__atomic_store_n(&process->unanswered_count, 0, __ATOMIC_RELAXED);
		spperf_v2_fire(SPPERF_V2_NULL, &spperf_v2_module, 0, &process->is_on);
		return SPPERF_V2_NULL;
	}
	if (__atomic_load_n(&process->unanswered_count, __ATOMIC_RELAXED))
		__atomic_store_n(&process->unanswered_count, 0, __ATOMIC_RELAXED);
	if (!thread)
		return SPPERF_V2_NULL;
	if (thread->sent_directly >= SPPERF_V2_FIRST_RECORDS)
		return spperf_v2_seal(&thread->clock);
	thread->sent_directly++;
	return SPPERF_V2_NULL;
}

SPPERF_V2_INLINE int spperf_v2_is_recorded(void)
{
	return spperf_v2_module.semaphores.of.ready && spperf_v2_module.is_on->value;
}

SPPERF_V2_INLINE void spperf_v2_write(const struct spperf_v2_record *record)
{
	if (!spperf_v2_is_recorded())
		return;
	if (!spperf_v2_module.probes) {
		__atomic_fetch_add(&spperf_v2_module.dropped_count, 1, __ATOMIC_RELAXED);
		return;
	}
	struct spperf_v2_process *process = spperf_v2_module.process;
	struct spperf_v2_thread *thread = process ? spperf_v2_this_thread(process) : SPPERF_V2_NULL;
	uint32_t answer = thread ? spperf_v2_answer(&thread->clock) : 0;
	struct spperf_v2_buffer *buffer =
		answer > SPPERF_V2_NO_CLOCK ? spperf_v2_buffer_of(process, thread) : SPPERF_V2_NULL;
	if (!buffer) {
		spperf_v2_send(thread, record,
		               process && !answer ? spperf_v2_next_question(process, thread) : SPPERF_V2_NULL);
		return;
	}

	unsigned clock = answer == SPPERF_V2_TSC_CLOCK ? SPPERF_V2_TSC : 0;
	uint64_t now = spperf_v2_now(clock);
	if (__builtin_expect(spperf_v2_is_due(buffer, now), 0)) {
		spperf_v2_renew(thread, buffer, clock, now);
		/*
		 * A record that begins something reads the clock again, so that the time of the hand-over is not part
		 * of its span.
		 */
		if (!SPPERF_V2_IS(record->kind, SPPERF_V2_ENDING))
			now = spperf_v2_now(clock);
	}
	spperf_v2_append(buffer, record, clock, now);
}

/*
 * Fires the probes for other tracers, such as bpftrace and perf. Those cannot read a page that the process has never
 * touched, so the name is copied to the stack, and the first byte of `place` is read.
 */
SPPERF_V2_SHARED void spperf_v2_trace(const struct spperf_v2_record *record)
{
	unsigned kind = record->kind & SPPERF_V2_KIND_MASK;
	if (kind <= SPPERF_V2_BEGIN && spperf_v2_module.semaphores.of.span_begin) {
		const volatile char *name = record->name;
		size_t limit = record->kind & SPPERF_V2_COPIED_NAME ? record->name_length : SPPERF_V2_NAME_LIMIT;
		char copy[SPPERF_V2_NAME_LIMIT + 1];
		size_t length = 0;
		for (; name && length < limit && length < SPPERF_V2_NAME_LIMIT && name[length]; length++)
			copy[length] = name[length];
		copy[length] = 0;
		if (record->place)
			(void)*(const volatile char *)record->place;
		spperf_v2_probe_span_begin(copy, record->place);
	} else if ((kind == SPPERF_V2_END || kind == SPPERF_V2_SCOPE_END) && spperf_v2_module.semaphores.of.span_end) {
		spperf_v2_probe_span_end();
	}
}

/* Like every spperf_v2_emit function, this returns the record's `place`, which a scope keeps until it ends. */
SPPERF_V2_SHARED const char *spperf_v2_emit_record(const struct spperf_v2_record *record)
{
	if (__builtin_expect(spperf_v2_module.semaphores.any >> 32 != 0, 0))
		spperf_v2_trace(record);
	spperf_v2_write(record);
	return record->place;
}

/*
 * The test for the fast path. If the thread is at its first choice of entry in the table, reads the TSC and has no
 * batch due, this sets `*now` and returns the thread's buffer. Otherwise it returns NULL, as it always does on Arm.
 */
SPPERF_V2_INLINE struct spperf_v2_buffer *spperf_v2_usual_buffer(uint64_t *now)
{
	struct spperf_v2_process *process = spperf_v2_module.process;
	if (SPPERF_V2_BY_MACHINE(!process || spperf_v2_module.semaphores.any >> 32, 1))
		return SPPERF_V2_NULL;
	uintptr_t pointer = spperf_v2_thread_pointer();
	const struct spperf_v2_thread *thread = spperf_v2_entry(process, pointer, 0);
	struct spperf_v2_buffer *buffer = thread->buffer;
	if (__builtin_expect(thread->pointer != pointer || thread->tid != spperf_v2_tid(process, pointer) || !buffer ||
	                             spperf_v2_answer(&thread->clock) != SPPERF_V2_TSC_CLOCK,
	                     0))
		return SPPERF_V2_NULL;
	*now = spperf_v2_now(SPPERF_V2_TSC);
	return __builtin_expect(spperf_v2_is_due(buffer, *now), 0) ? SPPERF_V2_NULL : buffer;
}

SPPERF_V2_SHARED const char *spperf_v2_emit_slowly(unsigned kind, const char *place, const char *name, uint64_t value)
{
	struct spperf_v2_record record;
	spperf_v2_describe(&record, kind, place, name, value);
	return spperf_v2_emit_record(&record);
}

/* Emits a record that has no text to copy. If `kind` is a constant, the fast path makes no call and needs no frame. */
SPPERF_V2_INLINE const char *spperf_v2_emit_plain(unsigned kind, const char *place, const char *name, uint64_t value)
{
	uint64_t now = 0;
	struct spperf_v2_buffer *buffer = spperf_v2_usual_buffer(&now);
	if (!buffer)
		return spperf_v2_emit_slowly(kind, place, name, value);
	struct spperf_v2_record record;
	spperf_v2_describe(&record, kind, place, name, value);
	spperf_v2_append(buffer, &record, SPPERF_V2_TSC, now);
	return place;
}

SPPERF_V2_SHARED const char *spperf_v2_emit(unsigned kind, const char *place, const char *name, uint64_t value)
{
	return spperf_v2_emit_plain(kind & SPPERF_V2_KIND_MASK, place, name, value);
}

SPPERF_V2_SHARED const char *spperf_v2_open(const char *place, const char *name)
{
	return spperf_v2_emit_plain(SPPERF_V2_SCOPE_BEGIN, place, name, 0);
}

/* Other tracers get the function's plain name, since they cannot derive it from the signature. */
SPPERF_V2_SHARED const char *spperf_v2_open_function_slowly(const char *place, const char *signature, const char *name)
{
	struct spperf_v2_record record;
	spperf_v2_describe(&record, SPPERF_V2_SCOPE_BEGIN | SPPERF_V2_FUNCTION_NAME, place, name, 0);
	if (__builtin_expect(spperf_v2_module.semaphores.any >> 32 != 0, 0))
		spperf_v2_trace(&record);
	record.name = signature;
	spperf_v2_write(&record);
	return place;
}

SPPERF_V2_SHARED const char *spperf_v2_open_function(const char *place, const char *signature, const char *name)
{
	uint64_t now = 0;
	struct spperf_v2_buffer *buffer = spperf_v2_usual_buffer(&now);
	if (!buffer)
		return spperf_v2_open_function_slowly(place, signature, name);
	struct spperf_v2_record record;
	spperf_v2_describe(&record, SPPERF_V2_SCOPE_BEGIN | SPPERF_V2_FUNCTION_NAME, place, signature, 0);
	spperf_v2_append(buffer, &record, SPPERF_V2_TSC, now);
	return place;
}

SPPERF_V2_SHARED void spperf_v2_close(const char *place)
{
	spperf_v2_emit_plain(SPPERF_V2_SCOPE_END, place, SPPERF_V2_NULL, 0);
}

SPPERF_V2_SHARED const char *spperf_v2_emit_text(unsigned kind, const char *place, const char *name, uint64_t value,
                                                 const char *tag)
{
	struct spperf_v2_record record;
	spperf_v2_describe(&record, kind, place, name, value);
	if (name && (kind & SPPERF_V2_COPIED_NAME))
		record.name_length = spperf_v2_strnlen(name, SPPERF_V2_NAME_LIMIT + 1);
	record.tag = tag;
	if (tag)
		record.tag_length = spperf_v2_strnlen(tag, SPPERF_V2_TAG_LIMIT + 1);
	return spperf_v2_emit_record(&record);
}

SPPERF_V2_SHARED void spperf_v2_begin_named(const char *place, const char *text, size_t length)
{
	struct spperf_v2_record record;
	spperf_v2_describe(&record, SPPERF_V2_BEGIN | SPPERF_V2_COPIED_NAME, place, text, 0);
	if (text)
		record.name_length = length > SPPERF_V2_NAME_LIMIT ? SPPERF_V2_NAME_LIMIT + 1 : length;
	spperf_v2_emit_record(&record);
}

SPPERF_V2_INLINE void spperf_v2_end_scope(const char **place)
{
	if (__builtin_expect(*place != SPPERF_V2_NULL, 0))
		spperf_v2_close(*place);
}

SPPERF_V2_INLINE uint64_t spperf_v2_bits(double value)
{
	uint64_t bits;
	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

SPPERF_V2_SHARED void spperf_v2_name_thread(const char *name)
{
	struct spperf_v2_process *process = spperf_v2_module.process;
	struct spperf_v2_thread *thread = process ? spperf_v2_this_thread(process) : SPPERF_V2_NULL;
	size_t length = name ? spperf_v2_strnlen(name, SPPERF_V2_THREAD_NAME_SIZE - 1) : 0;
	if (thread) {
		for (size_t i = 0; i < length; i++)
			thread->name[i] = name[i];
		thread->name[length] = 0;
		for (size_t i = 0; thread->pointer == process->main_pointer && i <= length; i++)
			process->main_name[i] = thread->name[i];
	}
	if (!spperf_v2_is_recorded() || !spperf_v2_module.probes)
		return;
	struct spperf_v2_record record;
	spperf_v2_describe(&record, SPPERF_V2_THREAD_NAME | SPPERF_V2_COPIED_NAME, SPPERF_V2_NULL, name, 0);
	record.name_length = length;
	spperf_v2_send(thread, thread ? SPPERF_V2_NULL : &record, SPPERF_V2_NULL);
}

/* The remaining functions run only in the constructor. */

#define SPPERF_V2_SYS_CLOSE SPPERF_V2_BY_MACHINE(3, 57)
#define SPPERF_V2_SYS_GETPID SPPERF_V2_BY_MACHINE(39, 172)
#define SPPERF_V2_SYS_GETPPID SPPERF_V2_BY_MACHINE(110, 173)
#define SPPERF_V2_SYS_GETTID SPPERF_V2_BY_MACHINE(186, 178)
#define SPPERF_V2_SYS_MADVISE SPPERF_V2_BY_MACHINE(28, 233)
#define SPPERF_V2_SYS_MMAP SPPERF_V2_BY_MACHINE(9, 222)
#define SPPERF_V2_SYS_MUNMAP SPPERF_V2_BY_MACHINE(11, 215)
#define SPPERF_V2_SYS_NANOSLEEP SPPERF_V2_BY_MACHINE(35, 101)
#define SPPERF_V2_SYS_OPENAT SPPERF_V2_BY_MACHINE(257, 56)
#define SPPERF_V2_SYS_PREAD SPPERF_V2_BY_MACHINE(17, 67)
#define SPPERF_V2_SYS_TGKILL SPPERF_V2_BY_MACHINE(234, 131)

/*
 * Makes a system call, and returns -errno if it fails. It avoids the C library's wrappers, which could set errno, act
 * as cancellation points, or contain markers themselves.
 */
SPPERF_V2_SHARED long spperf_v2_syscall6(long number, long first, long second, long third, long fourth, long fifth,
                                         long sixth)
{
#ifdef __x86_64__
	register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = sixth;
	__asm__ __volatile__("syscall"
	                     : "+a"(number)
	                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
	                     : "rcx", "r11", "memory");
	return number;
#else
	register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
	register long x3 __asm__("x3") = fourth, x4 __asm__("x4") = fifth, x5 __asm__("x5") = sixth;
	register long x8 __asm__("x8") = number;
	__asm__ __volatile__("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
	return x0;
#endif
}

SPPERF_V2_INLINE long spperf_v2_syscall(long number, long first, long second, long third)
{
	return spperf_v2_syscall6(number, first, second, third, 0, 0, 0);
}

/* Finds the thread's id in the C library's struct for the thread, so that markers can read it with no system call. */
SPPERF_V2_INLINE const uint32_t *spperf_v2_find_tid(void)
{
#ifdef __GLIBC__
	/*
	 * The search skips glibc's header, whose flags can equal a small id, such as that of a container's first
	 * process.
	 */
	const unsigned first = SPPERF_V2_BY_MACHINE(704U, 192U) / 4, end = 256;
#else
	const unsigned first = 0, end = 32;
#endif
	/* In an old glibc, pthread_self() returns 0 unless the program is linked with libpthread. */
	uintptr_t self = SPPERF_V2_BY_MACHINE(spperf_v2_thread_pointer(), spperf_v2_pthread_self());
	const uint32_t *fields = (const uint32_t *)self;
	uint32_t tid = (uint32_t)spperf_v2_syscall(SPPERF_V2_SYS_GETTID, 0, 0, 0);
	/*
	 * Fields at odd indexes are skipped: they can be the upper halves of pointers, which may equal an id by chance.
	 */
	for (unsigned i = first; fields && i < end; i += 2)
		if (fields[i] == tid)
			return &fields[i];
	return SPPERF_V2_NULL;
}

SPPERF_V2_INLINE struct spperf_v2_process *spperf_v2_create_process(const uint32_t *tid, uint32_t buffer_limit)
{
	long size = (long)(sizeof(struct spperf_v2_process) + buffer_limit * sizeof(struct spperf_v2_buffer));
	long address = spperf_v2_syscall6(SPPERF_V2_SYS_MMAP, 0, size, 3 /* read, write */,
	                                  0x4022 /* private, anonymous, no reserve */, -1, 0);
	if (address < 0)
		return SPPERF_V2_NULL;
	long kept = (long)offsetof(struct spperf_v2_process, recorder);
	if (spperf_v2_syscall(SPPERF_V2_SYS_MADVISE, address + kept, size - kept, 18 /* MADV_WIPEONFORK */)) {
		spperf_v2_syscall(SPPERF_V2_SYS_MUNMAP, address, size, 0);
		return SPPERF_V2_NULL;
	}
	spperf_v2_syscall(SPPERF_V2_SYS_MADVISE, address, size, 15 /* MADV_NOHUGEPAGE */);

	struct spperf_v2_process *process = (struct spperf_v2_process *)address;
	process->tid_offset = (intptr_t)((uintptr_t)tid - spperf_v2_thread_pointer());
	process->buffer_limit = buffer_limit;
	if (*tid == (uint32_t)spperf_v2_syscall(SPPERF_V2_SYS_GETPID, 0, 0, 0))
		process->main_pointer = spperf_v2_thread_pointer();
	spperf_v2_seal(&process->is_on);
	spperf_v2_seal(&process->recorder);
	return process;
}

/*
 * Finds the process state, or creates it. It must be found again even after every module has been unloaded, so its
 * address is kept outside all modules: in the unused word at the end of the auxiliary vector, just below the bytes of
 * AT_RANDOM. Returns NULL if that is not possible.
 */
SPPERF_V2_INLINE struct spperf_v2_process *spperf_v2_find_process(void)
{
	const uintptr_t tag = 0x5e2, tag_mask = 0xfff;
	uintptr_t random_bytes = spperf_v2_getauxval(25 /* AT_RANDOM */);
	uintptr_t file_name = spperf_v2_getauxval(31 /* AT_EXECFN */);
	/*
	 * That word is known to be free only if the kernel laid out the initial stack, with these two close together.
	 */
	if (!random_bytes || file_name - random_bytes > 16UL << 20)
		return SPPERF_V2_NULL;
	uintptr_t *anchor = (uintptr_t *)(random_bytes & ~7UL) - 1;
	if (!*anchor && !anchor[-1]) {
		const uint32_t *tid = spperf_v2_find_tid();
		struct spperf_v2_process *fresh =
			tid ? spperf_v2_create_process(tid, SPPERF_THREAD_BUFFERS) : SPPERF_V2_NULL;
		/* If address space is short, a few buffers are still far better than none. */
		if (tid && !fresh)
			fresh = spperf_v2_create_process(tid, 8);
		if (fresh)
			(void)__sync_val_compare_and_swap(anchor, 0, (uintptr_t)fresh | tag);
	}
	return (*anchor & tag_mask) == tag ? (struct spperf_v2_process *)(*anchor - tag) : SPPERF_V2_NULL;
}

/* Searches a note segment for the note "spperf". Returns the module state that it points to, or NULL. */
SPPERF_V2_INLINE const struct spperf_v2_module_state *spperf_v2_find_module(uintptr_t note, uint64_t size_bytes)
{
	for (uintptr_t end = note + size_bytes; note + 32 <= end;) {
		const uint32_t *word = (const uint32_t *)note;
		if (word[0] == 7 && word[2] == 2 && word[3] == 0x65707073 /* "sppe" */ && word[4] == 0x6672 /* "rf" */)
			return (const struct spperf_v2_module_state *)(note + 20 + (uintptr_t)(int32_t)word[5]);
		note += 12 + ((word[0] + 3UL) & ~3UL) + ((word[1] + 3UL) & ~3UL);
	}
	return SPPERF_V2_NULL;
}

/* What the constructor learns by visiting the loaded executable and libraries. */
struct spperf_v2_survey {
	/* The path of this module's file, and the offset of spperf_v2_probes in that file. */
	const char *path;
	long probes_offset;
	/* The slots of the recorders that are attached to other modules. */
	uint64_t recorders;
};

SPPERF_V2_SHARED int spperf_v2_visit_image(struct spperf_v2_image *image, size_t size_bytes, void *context)
{
	struct spperf_v2_survey *survey = (struct spperf_v2_survey *)context;
	(void)size_bytes;
	for (unsigned i = 0; i < image->segment_count; i++) {
		const struct spperf_v2_segment *segment = &image->segments[i];
		uintptr_t start = image->bias + segment->address;
		if (segment->type == 1 /* PT_LOAD */ && (uintptr_t)spperf_v2_probes - start < segment->file_size) {
			int is_program = (uintptr_t)image->segments == spperf_v2_getauxval(3 /* AT_PHDR */);
			survey->path = is_program ? "/proc/self/exe" : image->path;
			survey->probes_offset = (long)((uintptr_t)spperf_v2_probes - start + segment->offset);
		} else if (segment->type == 4 /* PT_NOTE */) {
			const struct spperf_v2_module_state *module = spperf_v2_find_module(start, segment->file_size);
			if (module && module->probes)
				survey->recorders |= spperf_v2_recorders(module->probes);
		}
	}
	return 0;
}

/*
 * Maps the page with the probes a second time, from the module's file, and returns the probes' address there. If the
 * file cannot be read, it returns their address in the program's text.
 */
SPPERF_V2_INLINE const uint8_t *spperf_v2_map_probes(const struct spperf_v2_survey *survey)
{
	long fd = spperf_v2_syscall(SPPERF_V2_SYS_OPENAT, -100 /* AT_FDCWD */, (long)survey->path,
	                            0x80900 /* O_CLOEXEC, O_NONBLOCK, O_NOCTTY */);
	if (fd < 0)
		return spperf_v2_probes;
	long page_size = (long)spperf_v2_getauxval(6 /* AT_PAGESZ */),
	     in_page = survey->probes_offset & (page_size - 1);
	uint64_t signature = 0;
	spperf_v2_syscall6(SPPERF_V2_SYS_PREAD, fd, (long)&signature, sizeof(signature),
	                   survey->probes_offset + SPPERF_V2_SIGNATURE_OFFSET, 0, 0);
	long page = -1;
	if (signature == SPPERF_V2_SIGNATURE)
		page = spperf_v2_syscall6(SPPERF_V2_SYS_MMAP, (long)spperf_v2_probe_page, page_size,
		                          5 /* read, execute */, 0x12 /* private, fixed */, fd,
		                          survey->probes_offset - in_page);
	spperf_v2_syscall(SPPERF_V2_SYS_CLOSE, fd, 0, 0);
	return page < 0 ? spperf_v2_probes : (const uint8_t *)(page + in_page);
}

SPPERF_V2_INLINE long spperf_v2_parse_id(const char **text)
{
	long id = 0;
	for (; **text >= '0' && **text <= '9' && id < 100000000; ++*text)
		id = id * 10 + (**text - '0');
	return id;
}

/*
 * The id of the recorder that launched this process, or 0 if there is none or it has stopped recording. The variable
 * SPPERF_RECORDER holds "ID:PID:TID", where TID is a thread of the recorder that ends with the recording. A "!" after
 * ID says that only the recorder's direct child is recorded.
 */
SPPERF_V2_INLINE uint32_t spperf_v2_launcher(void)
{
	const char *text = spperf_v2_getenv("SPPERF_RECORDER");
	if (!text)
		return 0;
	long id = spperf_v2_parse_id(&text);
	int is_for_child_only = *text == '!';
	text += is_for_child_only;
	if (*text++ != ':')
		return 0;
	long pid = spperf_v2_parse_id(&text);
	if (*text++ != ':' || (is_for_child_only && spperf_v2_syscall(SPPERF_V2_SYS_GETPPID, 0, 0, 0) != pid))
		return 0;
	long failure = spperf_v2_syscall(SPPERF_V2_SYS_TGKILL, pid, spperf_v2_parse_id(&text), 0);
	return !failure || failure == -EPERM ? (uint32_t)id : 0;
}

/*
 * Waits until all of these recorders have attached to this module and its markers are on, for at most `pauses` times
 * half a millisecond. Returns whether the recorders have attached.
 */
SPPERF_V2_INLINE int spperf_v2_await(uint64_t recorders, unsigned pauses)
{
	struct spperf_v2_timespec pause;
	pause.seconds = 0;
	pause.nanoseconds = 500000;
	for (; pauses && ((recorders & ~spperf_v2_recorders(spperf_v2_module.probes)) || !spperf_v2_is_recorded());
	     pauses--)
		spperf_v2_syscall(SPPERF_V2_SYS_NANOSLEEP, (long)&pause, 0, 0);
	return !(recorders & ~spperf_v2_recorders(spperf_v2_module.probes));
}

/*
 * Calls the library functions that markers use, because a first call may run the dynamic loader, which a marker must
 * not do. The coarse clock is chosen because it never reads the TSC, which the thread may have forbidden.
 */
SPPERF_V2_INLINE void spperf_v2_bind_functions(void)
{
	struct spperf_v2_timespec unused;
	const char *volatile empty = "";
	volatile size_t length = spperf_v2_strnlen(empty, 1);
	(void)length;
	spperf_v2_clock_gettime(6 /* CLOCK_MONOTONIC_COARSE */, &unused);
}

/*
 * Initializes the module. A recorder learns of a module only after it has been mapped, and never stops the process. So
 * if the process is a target, this waits briefly until the recorder has attached to the new module too.
 */
SPPERF_V2_SHARED void spperf_v2_construct(void)
{
	struct spperf_v2_module_state *module = &spperf_v2_module;
	if (module->start)
		return;
	spperf_v2_bind_functions();
	struct spperf_v2_process *process = spperf_v2_find_process();
	struct spperf_v2_survey survey;
	survey.path = "";
	survey.probes_offset = 0;
	survey.recorders = 0;
	spperf_v2_each_image(spperf_v2_visit_image, &survey);
	module->probes = spperf_v2_map_probes(&survey);

	uint32_t launcher = spperf_v2_launcher();
	if (process) {
		module->number = __atomic_add_fetch(&process->module_count, 1, __ATOMIC_RELAXED);
		module->process = process;
		module->is_on = &process->is_on;
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		/*
		 * A recorder that is attached to this file may have this process as a target. The process switches its
		 * markers on in order to ask, unless that recorder has already failed to answer.
		 */
		if (launcher || (spperf_v2_recorders(module->probes) & ~process->unanswering_recorders))
			process->is_on.value = 1;
	}

	uint32_t answer = process ? process->recorder.value : 0;
	int is_target = launcher || (answer && (survey.recorders >> answer % SPPERF_V2_SLOTS & 1));
	int has_recorders = 0;
	if (is_target) {
		uint64_t awaited = survey.recorders | (launcher ? 1UL << launcher % SPPERF_V2_SLOTS : 0);
		has_recorders = spperf_v2_await(awaited, process && process->has_waited_in_vain ? 0
		                                         : launcher                             ? 2000
		                                                                                : 400);
		if (process && !has_recorders)
			process->has_waited_in_vain = 1;
	}
	module->start = has_recorders ? 1 : 2;
	if (module->dropped_count)
		spperf_v2_fire(SPPERF_V2_NULL, module, module->dropped_count, SPPERF_V2_NULL);
}

__attribute__((constructor(101), SPPERF_V2_PLAIN)) static void spperf_v2_constructor(void)
{
	spperf_v2_construct();
}

#ifdef __cplusplus
}
#endif
#pragma GCC diagnostic pop

#else

/*
 * Mentions its argument without evaluating it, so that disabling the markers causes no warnings about unused variables.
 */
#define SPPERF_IGNORE(argument) (0 ? (void)(argument) : (void)0)

#define SPPERF_ACTIVE() 0
#define SPPERF_SCOPE(name) SPPERF_IGNORE(name)
#define SPPERF_SCOPE_TAG(name, tag) (SPPERF_IGNORE(name), SPPERF_IGNORE(tag))
#define SPPERF_FUNCTION() ((void)0)
#define SPPERF_BEGIN(name) SPPERF_IGNORE(name)
#define SPPERF_BEGIN_TAG(name, tag) (SPPERF_IGNORE(name), SPPERF_IGNORE(tag))
#define SPPERF_BEGIN_NAMED(text, length) (SPPERF_IGNORE(text), SPPERF_IGNORE(length))
#define SPPERF_END() ((void)0)
#define SPPERF_ASYNC_BEGIN(name, id) (SPPERF_IGNORE(name), SPPERF_IGNORE(id))
#define SPPERF_ASYNC_END(id) SPPERF_IGNORE(id)
#define SPPERF_ASYNC_RESUME(id) SPPERF_IGNORE(id)
#define SPPERF_ASYNC_SUSPEND(id) SPPERF_IGNORE(id)
#define SPPERF_MARK(name) SPPERF_IGNORE(name)
#define SPPERF_FRAME() ((void)0)
#define SPPERF_COUNTER(name, value) (SPPERF_IGNORE(name), SPPERF_IGNORE(value))
#define SPPERF_THREAD_NAME(name) SPPERF_IGNORE(name)

#endif
#endif
