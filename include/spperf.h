/*
 * Markers for the spperf profiler. C99 or C++11, with gcc or clang; there is nothing to link.
 *
 *	SPPERF_SCOPE("parse");              a span to the end of the block
 *	SPPERF_SCOPE_TAG("query", sql);     the same, with a text that is copied
 *	SPPERF_FUNCTION();                  a scope named after the function
 *	SPPERF_BEGIN("load");               a span up to the matching SPPERF_END() on this thread
 *	SPPERF_BEGIN_TAG("load", path);
 *	SPPERF_BEGIN_NAMED(text, length);   a name that need not end in NUL
 *	SPPERF_END();
 *	SPPERF_ASYNC_BEGIN("request", id);  a span that any thread may end; the same id nests
 *	SPPERF_ASYNC_END(id);
 *	SPPERF_ASYNC_RESUME(id);            this thread works for `id` ...
 *	SPPERF_ASYNC_SUSPEND(id);           ... up to here
 *	SPPERF_MARK("cache flushed");       an instant
 *	SPPERF_FRAME();                     ends one span named "frame" and begins the next
 *	SPPERF_COUNTER("queue", depth);
 *	SPPERF_THREAD_NAME("render");
 *	if (SPPERF_ACTIVE()) { ... }        work that only a recording needs
 *
 * While nothing records, a marker is one load and one branch, and its arguments are not evaluated. A name may be any
 * string; all but literals are copied. A marker makes no system call, takes no lock, allocates nothing and leaves errno
 * alone, so it may stand wherever C code runs: in a signal handler, after fork or vfork, in malloc, under seccomp.
 * With -DSPPERF_DISABLE, or anywhere but on 64-bit Linux for x86 or Arm, markers compile to nothing.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef SPPERF_H
#define SPPERF_H

#include <stddef.h>
#include <stdint.h>

#if !defined(SPPERF_DISABLE) && defined(__linux__) && defined(__GNUC__) && defined(__LP64__) &&                        \
	(defined(__x86_64__) || defined(__AARCH64EL__))
#define SPPERF_ENABLED 1
#else
#define SPPERF_ENABLED 0
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The same markers as functions, for other languages. Only these need libspperf. Every string is copied. */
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

/* How many threads get a buffer of 33 KiB. Markers of further threads are slower. A process's first module decides. */
#ifndef SPPERF_THREAD_BUFFERS
#define SPPERF_THREAD_BUFFERS 512
#endif

#define SPPERF_ACTIVE() (__builtin_expect(spperf_v2_module.semaphores.any != 0, 0) && spperf_v2_is_traced())
#define SPPERF_SCOPE(name)                                                                                             \
	SPPERF_V2_SCOPE(SPPERF_V2_IS_LITERAL(name) ? spperf_v2_open(SPPERF_V2_HERE, name)                              \
	                                           : SPPERF_V2_COPIED(SPPERF_V2_SCOPE_BEGIN, name, 0))
#define SPPERF_SCOPE_TAG(name, tag) SPPERF_V2_SCOPE(SPPERF_V2_TAGGED(SPPERF_V2_SCOPE_BEGIN, name, tag))
#define SPPERF_FUNCTION() SPPERF_V2_SCOPE(spperf_v2_open(SPPERF_V2_HERE, __func__))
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
/* A literal is kept even while nothing records, since threads are mostly named before anybody attaches. */
#define SPPERF_THREAD_NAME(name) (SPPERF_V2_IS_LITERAL(name) || SPPERF_ACTIVE() ? spperf_v2_name_thread(name) : (void)0)

/*
 * Nothing below is for applications. It is version 2 of the transport, which docs/span-protocol.md describes. What a
 * recorder sees of it never changes; a different layout gets new probes and new names.
 *
 * All that is unsafe in a marker happens once, in the constructor at the end of this file. It reserves the memory for
 * all threads, and maps the page with the probes a second time, outside the program's text: a program may copy its text
 * to huge pages, and a copy of a breakpoint would kill it.
 *
 * A thread first sends each record directly through the probe, and the kernel adds the time. Once a recorder has
 * answered that the thread may read a clock, it appends its records to a ring, and hands them over in batches.
 */

#include <errno.h>

#define SPPERF_V2_TEXT_(token) #token
#define SPPERF_V2_TEXT(token) SPPERF_V2_TEXT_(token)
#define SPPERF_V2_JOIN_(left, right) left##right
#define SPPERF_V2_JOIN(left, right) SPPERF_V2_JOIN_(left, right)
#define SPPERF_V2_HERE (__FILE__ ":" SPPERF_V2_TEXT(__LINE__))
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

/* The top byte of a record's first word: a kind, and flags. */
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
#define SPPERF_V2_TSC 0x20U
#define SPPERF_V2_COPIED_NAME 0x40U

/* Sets of kinds. */
#define SPPERF_V2_IS(kind, set) (((set) >> (SPPERF_V2_KIND_MASK & (kind))) & 1U)
#define SPPERF_V2_WITH_NAME 0x003fU
#define SPPERF_V2_WITH_VALUE 0x070cU
#define SPPERF_V2_ENDING 0x25c0U

#define SPPERF_V2_NAME_LIMIT 512U
#define SPPERF_V2_TAG_LIMIT 1024U
#define SPPERF_V2_THREAD_NAME_SIZE 64U
/* A recorder's slot is its id modulo this. */
#define SPPERF_V2_SLOTS 64U
#define SPPERF_V2_THREAD_BITS 12
/* How many entries of the table of threads are searched for one thread. */
#define SPPERF_V2_SEARCH_LIMIT 16U
#define SPPERF_V2_LEASES 64U
#define SPPERF_V2_RING_WORDS 4096U
#define SPPERF_V2_BATCH_WORDS 2560U
/* What signal handlers may fill: the rest is for the records that they interrupted. */
#define SPPERF_V2_NESTED_WORDS 3584U
#define SPPERF_V2_ONE_RECORD (1UL << 32)
/* A recorder's answer is its slot, and above that one of these: which clock the thread may read. */
#define SPPERF_V2_NO_CLOCK 1U
#define SPPERF_V2_MONOTONIC_CLOCK 2U
#define SPPERF_V2_TSC_CLOCK 3U
/* A thread sends this many records before it asks for a clock: a thread that locks itself down mostly does so early. */
#define SPPERF_V2_FIRST_RECORDS 32U
/* After this many records for which no recorder has answered, the process switches its markers off. */
#define SPPERF_V2_UNANSWERED_LIMIT 16384U
/* In ticks of either clock: how often a thread that uses markers fires the probe, so that a new recorder finds it. */
#define SPPERF_V2_LEASE (1UL << 23)
/* A record that has been unfinished for this long was left by a longjmp out of a signal handler. */
#define SPPERF_V2_ABANDONED (1L << 28)

#ifdef __clang__
#define SPPERF_V2_PLAIN no_instrument_function, no_sanitize("address", "thread", "memory")
#else
#define SPPERF_V2_PLAIN no_instrument_function, no_sanitize_address, no_sanitize_thread
#endif
#define SPPERF_V2_HIDDEN __attribute__((visibility("hidden")))
#define SPPERF_V2_INLINE extern __inline__ __attribute__((gnu_inline, always_inline, SPPERF_V2_PLAIN))

/* A SHARED function exists once in each executable or library, however many of its files include this one. */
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

/* The only kind of memory that a recorder writes. It changes `value` only if `seal` matches the mailbox's address. */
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
 * One thread's ring, which all modules share. A cursor counts records in its upper half and words in its lower.
 * Only the owner writes here, but its signal handlers may do so at any instruction.
 */
struct spperf_v2_buffer {
	/* Tells this use of the memory from every other. */
	volatile uint64_t claimed_at;
	volatile uint64_t handed_over;
	volatile uint64_t published;
	volatile uint64_t reserved;
	/* The time of the record that is being written, or 0. */
	volatile uint64_t writing_since;
	/* Where the cursors last jumped to, past records that a longjmp left unfinished. */
	volatile uint64_t abandoned_until;
	uint64_t unused[2];
	uint64_t words[SPPERF_V2_RING_WORDS];
	volatile struct spperf_v2_lease leases[SPPERF_V2_LEASES];
};

/*
 * An entry in the table of threads. It takes the place of thread-local variables, which the C library allocates at
 * their first use in a library from dlopen. The next thread with the same thread pointer takes it over.
 */
struct spperf_v2_thread {
	volatile uintptr_t pointer;
	volatile uint32_t tid;
	uint32_t sent_directly;
	struct spperf_v2_mailbox clock;
	struct spperf_v2_buffer *volatile buffer;
	volatile char name[SPPERF_V2_THREAD_NAME_SIZE];
};

/* What all modules of a process share. It is never unmapped, and the buffers follow it. */
struct spperf_v2_process {
	/* Not 0 while markers are switched on. A semaphore alone cannot say so: it is set for every user of a file. */
	struct spperf_v2_mailbox is_on;
	/* From a thread's pointer to where the C library keeps its id. */
	intptr_t tid_offset;
	/* The slots of the recorders that were attached when the process last switched itself off. */
	uint64_t unanswering_recorders;
	/* The main thread's pointer, or 0; and its name, which it keeps when the process forks to become a daemon. */
	uintptr_t main_pointer;
	volatile char main_name[SPPERF_V2_THREAD_NAME_SIZE];
	uint32_t buffer_limit;
	uint32_t module_count;
	uint32_t has_waited_in_vain;
	uint8_t rest_of_largest_page[65536 - 108];

	/* A forked child finds zeros from here on. This is the answer of a recorder that has the process as a target.
	 */
	struct spperf_v2_mailbox recorder;
	uint32_t unanswered_count;
	uint32_t buffer_count;
	uint8_t rest_of_cache_line[48];
	struct spperf_v2_thread threads[1U << SPPERF_V2_THREAD_BITS];
};

struct spperf_v2_module_state {
	/* The kernel counts here how many tracers are attached to each probe. */
	volatile union {
		uint64_t any;
		struct {
			uint16_t ready, unused, span_begin, span_end;
		} of;
	} semaphores;
	/* 0 until the constructor is done; then 1 if the recorders that it waited for came, and otherwise 2. */
	volatile uint8_t start;
	uint8_t unused[3];
	uint32_t number;
	/* The process's, or else `always_on`. */
	const struct spperf_v2_mailbox *volatile is_on;
	/* NULL if it could not be made: then every record is sent directly. */
	struct spperf_v2_process *volatile process;
	/* The code at spperf_v2_probes, in its second mapping if there is one. NULL until the constructor runs. */
	const volatile uint8_t *volatile probes;
	const void *self;
	/* From this struct to spperf_v2_probe_page. */
	int32_t probe_page_offset;
	/* Markers that ran before the constructor. */
	uint32_t dropped_count;
	struct spperf_v2_mailbox always_on;
};

extern SPPERF_V2_HIDDEN struct spperf_v2_module_state spperf_v2_module;
extern SPPERF_V2_HIDDEN const uint8_t spperf_v2_probes[];
/* Room for the second mapping. It lies inside the module, so that dlclose unmaps it. */
extern SPPERF_V2_HIDDEN uint8_t spperf_v2_probe_page[];

/*
 * Fires the probe with a buffer, or with `count` words of records. With neither, `count` records were dropped.
 * `question` is NULL, or a mailbox that awaits a recorder's answer.
 */
SPPERF_V2_HIDDEN void spperf_v2_fire(const void *records, struct spperf_v2_module_state *module, uint64_t count,
                                     const struct spperf_v2_mailbox *question);
SPPERF_V2_HIDDEN void spperf_v2_probe_span_begin(const char *name, const char *place);
SPPERF_V2_HIDDEN void spperf_v2_probe_span_end(void);

/* clang-format off */
#ifdef __x86_64__
#define SPPERF_V2_TWO_ARGUMENTS "8@%rdi 8@%rsi"
#define SPPERF_V2_FOUR_ARGUMENTS SPPERF_V2_TWO_ARGUMENTS " 8@%rdx 8@%rcx"
#define SPPERF_V2_PAGE "4096"
/* endbr64, and jmp *32(%rsi). As bytes, they suit old assemblers and either syntax. */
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

/* From spperf_v2_probes: a text by which the constructor knows the file, and the sites of the probe "ready_v2". */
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
 * The probes, once in each module. The semaphores start a page: the kernel finds them by file offset, and picks the
 * wrong mapping if two writable segments share their page, as with lld. The last note lets modules find each other,
 * and keeps the base of the probes' addresses from being collected as garbage.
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

/* The C library, under names of our own: strict C99 hides some of these declarations. */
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

/* Markers call the first two, which the constructor has bound by then. Only the constructor calls the others. */
#pragma GCC visibility push(default)
int spperf_v2_clock_gettime(int clock, struct spperf_v2_timespec *time) __asm__("clock_gettime");
size_t spperf_v2_strnlen(const char *text, size_t limit) __asm__("strnlen");
int spperf_v2_each_image(int (*visit)(struct spperf_v2_image *, size_t, void *), void *) __asm__("dl_iterate_phdr");
unsigned long spperf_v2_getauxval(unsigned long type) __asm__("getauxval");
char *spperf_v2_getenv(const char *name) __asm__("getenv");
uintptr_t spperf_v2_pthread_self(void) __asm__("pthread_self");
#pragma GCC visibility pop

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

/* Whether the recorder with this slot has its breakpoint among a module's probes. */
SPPERF_V2_INLINE int spperf_v2_is_attached(const volatile uint8_t *probes, uint32_t slot)
{
	return probes[SPPERF_V2_READY_OFFSET + slot % SPPERF_V2_SLOTS * SPPERF_V2_NOP_SIZE] != SPPERF_V2_NOP_FIRST_BYTE;
}

/* A bit for each slot whose recorder is attached. */
SPPERF_V2_SHARED uint64_t spperf_v2_recorders(const volatile uint8_t *probes)
{
	uint64_t slots = 0;
	for (uint32_t slot = 0; slot < SPPERF_V2_SLOTS; slot++)
		slots |= (uint64_t)spperf_v2_is_attached(probes, slot) << slot;
	return slots;
}

/* The clock that a mailbox grants. 0 if it is empty, or if the recorder that answered has left. */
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

/* Makes a buffer this thread's own. Whatever an earlier thread left in it was read when that thread ended. */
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

/* NULL if the table has no room for it. A child of vfork shares its parent's entry, while the parent stands still. */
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

/* NULL if all buffers are taken. */
SPPERF_V2_INLINE struct spperf_v2_buffer *spperf_v2_buffer_of(struct spperf_v2_process *process,
                                                              struct spperf_v2_thread *thread)
{
	if (!thread->buffer && __atomic_load_n(&process->buffer_count, __ATOMIC_RELAXED) < process->buffer_limit) {
		uint32_t index = __atomic_fetch_add(&process->buffer_count, 1, __ATOMIC_RELAXED);
		if (index < process->buffer_limit) {
			struct spperf_v2_buffer *fresh = (struct spperf_v2_buffer *)(void *)(process + 1) + index;
			spperf_v2_claim(fresh);
			/* A signal handler may have taken one meanwhile. */
			(void)__sync_val_compare_and_swap(&thread->buffer, SPPERF_V2_NULL, fresh);
		}
	}
	return thread->buffer;
}

/* Advances a cursor in one step, as far as this thread's signal handlers can tell. Returns where it was. */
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
	/* One more than the limit, for a text that is longer. */
	size_t name_length;
	uint64_t value;
	const char *tag;
	size_t tag_length;
};

/* Field by field: a compiler may turn an initializer or a copy of a struct into a call of memset or memcpy. */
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

/* False if the thread has no name. */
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

/* `clock` is SPPERF_V2_TSC or 0. Returns where the record ends. */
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

/* A marker that interrupts another leaves it to that one to publish both, and only counts what does not fit. */
SPPERF_V2_INLINE void spperf_v2_append(struct spperf_v2_buffer *buffer, const struct spperf_v2_record *record,
                                       unsigned clock, uint64_t now)
{
	/* A thread repeats its name now and then, so losing that is no loss. */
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

/* Hands over what was published, and tells the recorders about this thread and this module. */
SPPERF_V2_INLINE void spperf_v2_hand_over(struct spperf_v2_buffer *buffer)
{
	uint64_t handed_over = buffer->handed_over, published = buffer->published;
	spperf_v2_fire(buffer, &spperf_v2_module, 0, SPPERF_V2_NULL);
	/* A signal handler may have got further meanwhile. */
	if (!buffer->writing_since)
		(void)__sync_val_compare_and_swap(&buffer->handed_over, handed_over, published);
}

SPPERF_V2_INLINE volatile struct spperf_v2_lease *spperf_v2_lease_of(struct spperf_v2_buffer *buffer)
{
	return &buffer->leases[spperf_v2_module.number % SPPERF_V2_LEASES];
}

SPPERF_V2_INLINE int spperf_v2_is_due(struct spperf_v2_buffer *buffer, uint64_t now)
{
	volatile struct spperf_v2_lease *lease = spperf_v2_lease_of(buffer);
	return lease->module_number != spperf_v2_module.number || now - lease->renewed_at >= SPPERF_V2_LEASE ||
	       (uint32_t)(buffer->published - buffer->handed_over) >= SPPERF_V2_BATCH_WORDS;
}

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

/* Sends a record, or with NULL just the thread's name. It needs no buffer and no clock. `thread` may be NULL. */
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

/* What a thread without a clock has to ask the recorders with its next record, or NULL. */
SPPERF_V2_INLINE const struct spperf_v2_mailbox *spperf_v2_next_question(struct spperf_v2_process *process,
                                                                         struct spperf_v2_thread *thread)
{
	if (!spperf_v2_answer(&process->recorder)) {
		if (__atomic_add_fetch(&process->unanswered_count, 1, __ATOMIC_RELAXED) < SPPERF_V2_UNANSWERED_LIMIT)
			return spperf_v2_seal(&process->recorder);
		/* The process is no target. If it is one after all, its recorder learns of the gap from this question.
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
		/* The time that this took stays outside the span. */
		if (!SPPERF_V2_IS(record->kind, SPPERF_V2_ENDING))
			now = spperf_v2_now(clock);
	}
	spperf_v2_append(buffer, record, clock, now);
}

/* For bpftrace and perf, which cannot read a page that was never touched: hence the copy. */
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

/* Every spperf_v2_emit function returns the record's place. */
SPPERF_V2_SHARED const char *spperf_v2_emit_record(const struct spperf_v2_record *record)
{
	if (__builtin_expect(spperf_v2_module.semaphores.any >> 32 != 0, 0))
		spperf_v2_trace(record);
	spperf_v2_write(record);
	return record->place;
}

/* The buffer to append to at `*now`, if this is the usual case: a known thread with the TSC, and no batch due. */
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

/* A record with no text to copy. Where the kind is known, the usual case needs no call or frame. */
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

/* The rest runs only in the constructor. */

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

/* Returns -errno. It passes through no wrapper that could set errno, be cancelled, or be marked itself. */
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
	/* The struct starts with a header whose flags can equal a small id, such as that of a container's first
	 * process. */
	const unsigned first = SPPERF_V2_BY_MACHINE(704U, 192U) / 4, end = 256;
#else
	const unsigned first = 0, end = 32;
#endif
	/* Without libpthread, an old glibc's pthread_self returns 0. */
	uintptr_t self = SPPERF_V2_BY_MACHINE(spperf_v2_thread_pointer(), spperf_v2_pthread_self());
	const uint32_t *fields = (const uint32_t *)self;
	uint32_t tid = (uint32_t)spperf_v2_syscall(SPPERF_V2_SYS_GETTID, 0, 0, 0);
	/* The odd ones are upper halves of pointers, which can equal an id too. */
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
 * The process's struct has to be found again after its last module was unloaded, so its address is kept outside all
 * modules: in the unused word at the end of the auxiliary vector, just below the bytes of AT_RANDOM.
 */
SPPERF_V2_INLINE struct spperf_v2_process *spperf_v2_find_process(void)
{
	const uintptr_t tag = 0x5e2, tag_mask = 0xfff;
	uintptr_t random_bytes = spperf_v2_getauxval(25 /* AT_RANDOM */);
	uintptr_t file_name = spperf_v2_getauxval(31 /* AT_EXECFN */);
	/* Only where the kernel laid out the initial stack is that word known to be free. */
	if (!random_bytes || file_name - random_bytes > 16UL << 20)
		return SPPERF_V2_NULL;
	uintptr_t *anchor = (uintptr_t *)(random_bytes & ~7UL) - 1;
	if (!*anchor && !anchor[-1]) {
		const uint32_t *tid = spperf_v2_find_tid();
		struct spperf_v2_process *fresh =
			tid ? spperf_v2_create_process(tid, SPPERF_THREAD_BUFFERS) : SPPERF_V2_NULL;
		/* Address space may be short, and a few buffers are far better than none. */
		if (tid && !fresh)
			fresh = spperf_v2_create_process(tid, 8);
		if (fresh)
			(void)__sync_val_compare_and_swap(anchor, 0, (uintptr_t)fresh | tag);
	}
	return (*anchor & tag_mask) == tag ? (struct spperf_v2_process *)(*anchor - tag) : SPPERF_V2_NULL;
}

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

/* What the constructor learns from the loaded files. */
struct spperf_v2_survey {
	/* This module's file, and where spperf_v2_probes lies in it. */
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

/* The probes in a second mapping of the module's file. Where the file cannot be read, those in the text must do. */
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
 * The id of the recorder that launched this process and still records it, or 0. SPPERF_RECORDER holds "ID:PID:TID",
 * where the thread TID ends with the recording. "!" after ID says that the command's children are left out.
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

/* Waits for up to `pauses` half milliseconds, and returns whether all these recorders have attached to this module. */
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

/* A function's first call may run the dynamic loader, which a marker must not. This clock never reads the TSC. */
SPPERF_V2_INLINE void spperf_v2_bind_functions(void)
{
	struct spperf_v2_timespec unused;
	const char *volatile empty = "";
	volatile size_t length = spperf_v2_strnlen(empty, 1);
	(void)length;
	spperf_v2_clock_gettime(6 /* CLOCK_MONOTONIC_COARSE */, &unused);
}

/*
 * A recorder hears of a new module only after it was mapped, and never stops the process. So a module that finds its
 * process to be a target waits here, briefly, until the recorder has attached to it too.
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
		/* Any recorder of this file may have the process as a target, which it finds out by asking. */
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

/* Uses its argument, so that nothing becomes an unused variable, but does not evaluate it. */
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
