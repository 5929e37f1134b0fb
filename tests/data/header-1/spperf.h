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
 * string; all but literals are copied. Markers start no thread, open no file, leave errno alone, and may be used in
 * signal handlers. With -DSPPERF_DISABLE, or anywhere but on 64-bit Linux for x86 or Arm, they compile to nothing.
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

#define SPPERF_ACTIVE() (__builtin_expect(spperf_v1_module.semaphores.any != 0, 0) != 0)
#define SPPERF_SCOPE(name)                                                                                             \
	SPPERF_V1_SCOPE(SPPERF_V1_IS_LITERAL(name) ? spperf_v1_open(SPPERF_V1_HERE, name)                              \
	                                           : SPPERF_V1_COPIED(SPPERF_V1_SCOPE_BEGIN, name, 0))
#define SPPERF_SCOPE_TAG(name, tag) SPPERF_V1_SCOPE(SPPERF_V1_TAGGED(SPPERF_V1_SCOPE_BEGIN, name, tag))
#define SPPERF_FUNCTION() SPPERF_V1_SCOPE(spperf_v1_open(SPPERF_V1_HERE, __func__))
#define SPPERF_BEGIN(name) SPPERF_V1_IF_ACTIVE(SPPERF_V1_NAMED(SPPERF_V1_BEGIN, name, 0))
#define SPPERF_BEGIN_TAG(name, tag) SPPERF_V1_IF_ACTIVE(SPPERF_V1_TAGGED(SPPERF_V1_BEGIN, name, tag))
#define SPPERF_BEGIN_NAMED(text, length) SPPERF_V1_IF_ACTIVE(spperf_v1_begin_named(SPPERF_V1_HERE, text, length))
#define SPPERF_END() SPPERF_V1_UNNAMED(SPPERF_V1_END, 0)
#define SPPERF_ASYNC_BEGIN(name, id) SPPERF_V1_IF_ACTIVE(SPPERF_V1_NAMED(SPPERF_V1_ASYNC_BEGIN, name, SPPERF_V1_ID(id)))
#define SPPERF_ASYNC_END(id) SPPERF_V1_UNNAMED(SPPERF_V1_ASYNC_END, SPPERF_V1_ID(id))
#define SPPERF_ASYNC_RESUME(id) SPPERF_V1_UNNAMED(SPPERF_V1_ASYNC_RESUME, SPPERF_V1_ID(id))
#define SPPERF_ASYNC_SUSPEND(id) SPPERF_V1_UNNAMED(SPPERF_V1_ASYNC_SUSPEND, SPPERF_V1_ID(id))
#define SPPERF_MARK(name) SPPERF_V1_IF_ACTIVE(SPPERF_V1_NAMED(SPPERF_V1_MARK, name, 0))
#define SPPERF_FRAME() SPPERF_V1_UNNAMED(SPPERF_V1_FRAME, 0)
#define SPPERF_COUNTER(name, value)                                                                                    \
	SPPERF_V1_IF_ACTIVE(SPPERF_V1_NAMED(SPPERF_V1_COUNTER, name, spperf_v1_bits((double)(value))))
/* A literal is kept even while nothing records, since threads are mostly named before anybody attaches. */
#define SPPERF_THREAD_NAME(name) (SPPERF_V1_IS_LITERAL(name) || SPPERF_ACTIVE() ? spperf_v1_name_thread(name) : (void)0)

/*
 * Nothing below is for applications. It is version 1 of the transport, which docs/span-protocol.md describes: each
 * thread appends records to its own ring, and hands them over in batches through one USDT probe. What a recorder sees
 * of it never changes; a different layout gets new probes and new names.
 */

#include <errno.h>

#define SPPERF_V1_TEXT_(token) #token
#define SPPERF_V1_TEXT(token) SPPERF_V1_TEXT_(token)
#define SPPERF_V1_JOIN_(left, right) left##right
#define SPPERF_V1_JOIN(left, right) SPPERF_V1_JOIN_(left, right)
#define SPPERF_V1_HERE (__FILE__ ":" SPPERF_V1_TEXT(__LINE__))
#define SPPERF_V1_ID(id) ((uint64_t)(id))
#define SPPERF_V1_IS_LITERAL(name) __builtin_constant_p(name)
#define SPPERF_V1_IF_ACTIVE(call) (SPPERF_ACTIVE() ? (void)(call) : (void)0)
#define SPPERF_V1_UNNAMED(kind, value) SPPERF_V1_IF_ACTIVE(spperf_v1_emit(kind, SPPERF_V1_HERE, SPPERF_V1_NULL, value))
#define SPPERF_V1_COPIED(kind, name, value)                                                                            \
	spperf_v1_emit_text((kind) | SPPERF_V1_COPIED_NAME, SPPERF_V1_HERE, name, value, SPPERF_V1_NULL)
#define SPPERF_V1_NAMED(kind, name, value)                                                                             \
	(SPPERF_V1_IS_LITERAL(name) ? spperf_v1_emit(kind, SPPERF_V1_HERE, name, value)                                \
	                            : SPPERF_V1_COPIED(kind, name, value))
#define SPPERF_V1_TAGGED(kind, name, tag)                                                                              \
	spperf_v1_emit_text((kind) | (SPPERF_V1_IS_LITERAL(name) ? 0 : SPPERF_V1_COPIED_NAME), SPPERF_V1_HERE, name,   \
	                    0, tag)
#define SPPERF_V1_SCOPE(begin)                                                                                         \
	const char *SPPERF_V1_JOIN(spperf_scope_, __COUNTER__) __attribute__((cleanup(spperf_v1_end_scope), unused)) = \
		SPPERF_ACTIVE() ? (begin) : SPPERF_V1_NULL

/* The top byte of a record's first word: a kind, and flags. */
#define SPPERF_V1_SCOPE_BEGIN 0U
#define SPPERF_V1_BEGIN 1U
#define SPPERF_V1_ASYNC_BEGIN 2U
#define SPPERF_V1_COUNTER 3U
#define SPPERF_V1_MARK 4U
#define SPPERF_V1_THREAD_NAME 5U
#define SPPERF_V1_END 6U
#define SPPERF_V1_SCOPE_END 7U
#define SPPERF_V1_ASYNC_END 8U
#define SPPERF_V1_ASYNC_RESUME 9U
#define SPPERF_V1_ASYNC_SUSPEND 10U
#define SPPERF_V1_FRAME 11U
#define SPPERF_V1_CALL 12U
#define SPPERF_V1_RETURN 13U
#define SPPERF_V1_KIND_MASK 0x1fU
#define SPPERF_V1_TSC 0x20U
#define SPPERF_V1_COPIED_NAME 0x40U

/* Sets of kinds. */
#define SPPERF_V1_IS(kind, set) (((set) >> (SPPERF_V1_KIND_MASK & (kind))) & 1U)
#define SPPERF_V1_WITH_NAME 0x003fU
#define SPPERF_V1_WITH_VALUE 0x070cU
#define SPPERF_V1_ENDING 0x25c0U

#define SPPERF_V1_NAME_LIMIT 512U
#define SPPERF_V1_TAG_LIMIT 1024U
#define SPPERF_V1_SLOTS 64
#define SPPERF_V1_RING_WORDS 4096U
#define SPPERF_V1_BATCH_WORDS 2560U
/* What signal handlers may fill: the rest is for the records that they interrupted. */
#define SPPERF_V1_NESTED_WORDS 3584U
#define SPPERF_V1_ONE_RECORD (1UL << 32)
/* A value of the semaphores. */
#define SPPERF_V1_ONLY_TSC_BATCHES (1UL << 16)
/* In ticks of either clock: how often a thread that uses markers fires the probe, so that a new recorder finds it. */
#define SPPERF_V1_LEASE (1UL << 23)
/* A record that has been unfinished for this long was left by a longjmp out of a signal handler. */
#define SPPERF_V1_ABANDONED (1L << 28)

#ifdef __clang__
#define SPPERF_V1_PLAIN no_instrument_function, no_sanitize("address", "thread", "memory")
#else
#define SPPERF_V1_PLAIN no_instrument_function, no_sanitize_address, no_sanitize_thread
#endif
#define SPPERF_V1_HIDDEN __attribute__((visibility("hidden")))
#define SPPERF_V1_INLINE extern __inline__ __attribute__((gnu_inline, always_inline, SPPERF_V1_PLAIN))

/* A SHARED function exists once in each executable or library, however many of its files include this one. */
#pragma GCC diagnostic push
#ifdef __cplusplus
#define SPPERF_V1_NULL nullptr
#define SPPERF_V1_SHARED inline SPPERF_V1_HIDDEN __attribute__((noinline, nothrow, SPPERF_V1_PLAIN))
#pragma GCC diagnostic ignored "-Wold-style-cast"
extern "C" {
#else
#define SPPERF_V1_NULL ((void *)0)
#define SPPERF_V1_SHARED SPPERF_V1_HIDDEN __attribute__((weak, noinline, nothrow, SPPERF_V1_PLAIN))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wmissing-declarations"
#pragma GCC diagnostic ignored "-Wdeclaration-after-statement"
#endif
#pragma GCC diagnostic ignored "-Woverlength-strings"

/*
 * One thread's ring, which all modules share. A cursor counts records in its upper half and words in its lower.
 * Only the owner writes here, but its signal handlers may do so at any instruction.
 */
struct spperf_v1_buffer {
	/* Tells this use of the memory from every other. A forked child finds 0. */
	volatile uint64_t claimed_at;
	volatile uint64_t handed_over;
	volatile uint64_t published;
	volatile uint64_t reserved;
	/* The time of the record that is being written, or 0. */
	volatile uint64_t writing_since;
	struct spperf_v1_buffer *next;
	long owner_tid;
	uint64_t unused;
	uint64_t words[SPPERF_V1_RING_WORDS];
};

/* Every buffer of the process. Those of ended threads are used again, and none is ever unmapped. */
struct spperf_v1_pool {
	struct spperf_v1_buffer *first;
	uint64_t count;
	uint64_t alive_at_last_sweep;
};

struct spperf_v1_module_state {
	/* The kernel counts here how many tracers are attached to each probe. */
	volatile union {
		uint64_t any;
		struct {
			uint16_t batch, batch_tsc, span_begin, span_end;
		} of;
	} semaphores;
	/* 0 until the constructor is done; then 1 if all of its recorders were attached, and otherwise 2. */
	uint8_t start;
	uint8_t waited_in_vain;
	uint8_t unused[6];
	struct spperf_v1_pool *pool;
	/* Semaphores too: a recorder sets the one for its id once its program is on the batch probe. */
	volatile uint16_t ready[SPPERF_V1_SLOTS];
};

/* What one module knows of one thread. */
struct spperf_v1_thread_state {
	struct spperf_v1_buffer *buffer;
	uint64_t announced_at;
	char name[64];
};

extern SPPERF_V1_HIDDEN struct spperf_v1_module_state spperf_v1_module;
extern SPPERF_V1_HIDDEN __thread struct spperf_v1_thread_state spperf_v1_thread;
__attribute__((weak)) __thread struct spperf_v1_thread_state spperf_v1_thread;

SPPERF_V1_HIDDEN void spperf_v1_probe_batch(struct spperf_v1_buffer *buffer, struct spperf_v1_module_state *module);
SPPERF_V1_HIDDEN void spperf_v1_probe_span_begin(const char *name, const char *place);
SPPERF_V1_HIDDEN void spperf_v1_probe_span_end(void);

/* clang-format off */
#ifdef __x86_64__
#define SPPERF_V1_ARGUMENTS "8@%rdi 8@%rsi"
#define SPPERF_V1_PAGE "4096"
#define SPPERF_V1_BY_MACHINE(x86, arm) (x86)
#else
#define SPPERF_V1_ARGUMENTS "8@x0 8@x1"
#define SPPERF_V1_PAGE "65536"
#define SPPERF_V1_BY_MACHINE(x86, arm) (arm)
#endif

#define SPPERF_V1_SECTION(name, flags, type) ".pushsection " name ",\"" flags "G\",%" type ",spperf_v1_module,comdat\n"
#define SPPERF_V1_SYMBOL(name, type) ".weak " name "\n.hidden " name "\n.type " name ",%" type "\n" name ":\n"
#define SPPERF_V1_ROUTINE(name, body) \
	SPPERF_V1_SYMBOL(name, "function") ".cfi_startproc\n" body "ret\n.cfi_endproc\n.size " name ",.-" name "\n"
#define SPPERF_V1_PROBE(name, semaphore_offset, arguments) \
	"990: nop\n" \
	SPPERF_V1_SECTION(".note.stapsdt", "", "note") \
	".balign 4\n.4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n" \
	"991: .8byte 990b, _.stapsdt.base, spperf_v1_module+" semaphore_offset "\n" \
	".asciz \"spperf\"\n.asciz \"" name "\"\n.asciz \"" arguments "\"\n" \
	"992: .balign 4\n.popsection\n"

/*
 * The probes, once in each module. The semaphores start a page: the kernel finds them by file offset, and picks the
 * wrong mapping if two writable segments share their page, as with lld. The last note lets modules find each other,
 * and keeps the base of the probes' addresses from being collected as garbage.
 */
__asm__(".ifndef spperf_v1_module\n"
	".ifndef _.stapsdt.base\n"
	".pushsection .stapsdt.base,\"aG\",%progbits,.stapsdt.base,comdat\n"
	".weak _.stapsdt.base\n.hidden _.stapsdt.base\n_.stapsdt.base: .space 1\n.size _.stapsdt.base,1\n.popsection\n"
	".endif\n"
	SPPERF_V1_SECTION(".probes", "aw", "progbits")
	".balign " SPPERF_V1_PAGE "\n"
	SPPERF_V1_SYMBOL("spperf_v1_module", "object") ".zero 152\n.size spperf_v1_module,152\n.popsection\n"
	SPPERF_V1_SECTION(".text.spperf_v1_probes", "ax", "progbits")
	".balign 16\n"
	SPPERF_V1_ROUTINE("spperf_v1_probe_batch",
		SPPERF_V1_PROBE("batch_v1", "0", SPPERF_V1_ARGUMENTS)
		SPPERF_V1_PROBE("batch_v1_tsc", "2", SPPERF_V1_ARGUMENTS))
	SPPERF_V1_ROUTINE("spperf_v1_probe_span_begin", SPPERF_V1_PROBE("span_begin", "4", SPPERF_V1_ARGUMENTS))
	SPPERF_V1_ROUTINE("spperf_v1_probe_span_end", SPPERF_V1_PROBE("span_end", "6", ""))
	SPPERF_V1_ROUTINE("spperf_v1_never_called", SPPERF_V1_PROBE("ready_v1", "24", "") ".rept 63\nnop\n.endr\n")
	".popsection\n"
	SPPERF_V1_SECTION(".note.spperf", "a", "note")
	".balign 4\n.4byte 7, 12, 1\n.asciz \"spperf\"\n.balign 4\n"
	".4byte spperf_v1_module-.\n.4byte _.stapsdt.base-.\n.4byte spperf_v1_probe_batch-.\n.popsection\n"
	".endif\n");
/* clang-format on */

/* The C library, under names of our own: strict C99 hides some of these declarations. */
struct spperf_v1_segment {
	uint32_t type, flags;
	uint64_t offset, address, physical_address, file_size, memory_size, alignment;
};

struct spperf_v1_image {
	uintptr_t bias;
	const char *path;
	const struct spperf_v1_segment *segments;
	uint16_t segment_count;
};

struct spperf_v1_timespec {
	long seconds, nanoseconds;
};

#pragma GCC visibility push(default)
int spperf_v1_each_image(int (*visit)(struct spperf_v1_image *, size_t, void *), void *) __asm__("dl_iterate_phdr");
int spperf_v1_clock_gettime(int clock, struct spperf_v1_timespec *time) __asm__("clock_gettime");
char *spperf_v1_getenv(const char *name) __asm__("getenv");
size_t spperf_v1_strnlen(const char *text, size_t limit) __asm__("strnlen");
#pragma GCC visibility pop

#define SPPERF_V1_SYS_GETPID SPPERF_V1_BY_MACHINE(39, 172)
#define SPPERF_V1_SYS_GETPPID SPPERF_V1_BY_MACHINE(110, 173)
#define SPPERF_V1_SYS_GETTID SPPERF_V1_BY_MACHINE(186, 178)
#define SPPERF_V1_SYS_KILL SPPERF_V1_BY_MACHINE(62, 129)
#define SPPERF_V1_SYS_MADVISE SPPERF_V1_BY_MACHINE(28, 233)
#define SPPERF_V1_SYS_MMAP SPPERF_V1_BY_MACHINE(9, 222)
#define SPPERF_V1_SYS_MUNMAP SPPERF_V1_BY_MACHINE(11, 215)
#define SPPERF_V1_SYS_NANOSLEEP SPPERF_V1_BY_MACHINE(35, 101)
#define SPPERF_V1_SYS_SIGPROCMASK SPPERF_V1_BY_MACHINE(14, 135)
#define SPPERF_V1_SYS_TGKILL SPPERF_V1_BY_MACHINE(234, 131)

/* Returns -errno. It passes through no wrapper that could set errno, be cancelled, or be marked itself. */
SPPERF_V1_SHARED long spperf_v1_syscall(long number, long first, long second, long third, long fourth)
{
	/* Only mmap takes more arguments: no file, and no offset. */
#ifdef __x86_64__
	register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
	__asm__ __volatile__("syscall"
	                     : "+a"(number)
	                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
	                     : "rcx", "r11", "memory");
	return number;
#else
	register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
	register long x3 __asm__("x3") = fourth, x4 __asm__("x4") = -1, x5 __asm__("x5") = 0, x8 __asm__("x8") = number;
	__asm__ __volatile__("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
	return x0;
#endif
}

SPPERF_V1_SHARED uint64_t spperf_v1_monotonic_ns(void)
{
	struct spperf_v1_timespec now = { 0, 0 };
	spperf_v1_clock_gettime(1 /* CLOCK_MONOTONIC */, &now);
	return (uint64_t)now.seconds * 1000000000U + (uint64_t)now.nanoseconds;
}

SPPERF_V1_INLINE uint64_t spperf_v1_now(unsigned kind)
{
#ifdef __x86_64__
	if (__builtin_expect(kind & SPPERF_V1_TSC, SPPERF_V1_TSC))
		return __builtin_ia32_rdtsc();
#endif
	(void)kind;
	return spperf_v1_monotonic_ns();
}

SPPERF_V1_INLINE int spperf_v1_is_recorded(const struct spperf_v1_module_state *module)
{
	return (uint32_t)module->semaphores.any != 0;
}

SPPERF_V1_INLINE uint64_t spperf_v1_recorders(const struct spperf_v1_module_state *module)
{
	uint64_t slots = 0;
	for (unsigned i = 0; i < SPPERF_V1_SLOTS; i++)
		slots |= (uint64_t)(module->ready[i] != 0) << i;
	return slots;
}

/* Memory that a forked child finds zeroed, so that it does not hand over its parent's records. */
SPPERF_V1_INLINE void *spperf_v1_map(long size_bytes)
{
	long address = spperf_v1_syscall(SPPERF_V1_SYS_MMAP, 0, size_bytes, 3 /* read, write */, 0x22 /* anonymous */);
	if (address < 0)
		return SPPERF_V1_NULL;
	if (spperf_v1_syscall(SPPERF_V1_SYS_MADVISE, address, size_bytes, 18 /* MADV_WIPEONFORK */, 0) == 0)
		return (void *)address;
	spperf_v1_syscall(SPPERF_V1_SYS_MUNMAP, address, size_bytes, 0, 0);
	return SPPERF_V1_NULL;
}

SPPERF_V1_INLINE struct spperf_v1_module_state *spperf_v1_find_module(uintptr_t note, uint64_t size_bytes)
{
	for (uintptr_t end = note + size_bytes; note + 32 <= end;) {
		const uint32_t *word = (const uint32_t *)note;
		if (word[0] == 7 && word[2] == 1 && word[3] == 0x65707073 /* "sppe" */ && word[4] == 0x6672 /* "rf" */)
			return (struct spperf_v1_module_state *)(note + 20 + (uintptr_t)(int32_t)word[5]);
		note += 12 + ((word[0] + 3UL) & ~3UL) + ((word[1] + 3UL) & ~3UL);
	}
	return SPPERF_V1_NULL;
}

struct spperf_v1_survey {
	/* A pool for the process, if it has none; afterwards, the one that it has. */
	struct spperf_v1_pool *pool;
	/* The slots of the recorders that are attached to any module. */
	uint64_t recorders;
	int any_waited_in_vain;
};

/* Gives every module the pool of the first. */
SPPERF_V1_SHARED int spperf_v1_visit_image(struct spperf_v1_image *image, size_t size_bytes, void *context)
{
	struct spperf_v1_survey *survey = (struct spperf_v1_survey *)context;
	(void)size_bytes;
	for (unsigned i = 0; i < image->segment_count; i++) {
		const struct spperf_v1_segment *segment = &image->segments[i];
		if (segment->type != 4 /* PT_NOTE */)
			continue;
		struct spperf_v1_module_state *module =
			spperf_v1_find_module(image->bias + segment->address, segment->file_size);
		if (!module)
			continue;
		struct spperf_v1_pool *pool = __sync_val_compare_and_swap(&module->pool, SPPERF_V1_NULL, survey->pool);
		if (pool)
			survey->pool = pool;
		survey->recorders |= spperf_v1_recorders(module);
		survey->any_waited_in_vain |= module->waited_in_vain;
	}
	return 0;
}

SPPERF_V1_INLINE struct spperf_v1_pool *spperf_v1_find_pool(void)
{
	if (!__atomic_load_n(&spperf_v1_module.pool, __ATOMIC_ACQUIRE)) {
		struct spperf_v1_pool *fresh = (struct spperf_v1_pool *)spperf_v1_map(sizeof(*fresh));
		struct spperf_v1_survey survey = { fresh, 0, 0 };
		spperf_v1_each_image(spperf_v1_visit_image, &survey);
		/* A linker script may have dropped this module's note. */
		(void)__sync_val_compare_and_swap(&spperf_v1_module.pool, SPPERF_V1_NULL, survey.pool);
	}
	return __atomic_load_n(&spperf_v1_module.pool, __ATOMIC_ACQUIRE);
}

/* Frees the buffers of ended threads. It runs when the pool has doubled, so each thread pays a constant share. */
SPPERF_V1_INLINE void spperf_v1_sweep(struct spperf_v1_pool *pool)
{
	long pid = spperf_v1_syscall(SPPERF_V1_SYS_GETPID, 0, 0, 0, 0);
	uint64_t alive = 0;
	for (struct spperf_v1_buffer *at = __atomic_load_n(&pool->first, __ATOMIC_ACQUIRE); at; at = at->next) {
		long tid = __atomic_load_n(&at->owner_tid, __ATOMIC_RELAXED);
		if (tid && spperf_v1_syscall(SPPERF_V1_SYS_TGKILL, pid, tid, 0, 0) == -ESRCH)
			(void)__sync_val_compare_and_swap(&at->owner_tid, tid, 0);
		else
			alive++;
	}
	__atomic_store_n(&pool->alive_at_last_sweep, alive, __ATOMIC_RELAXED);
}

/* Takes a buffer that belongs to `owner_tid`, which is 0 for a free one. */
SPPERF_V1_SHARED struct spperf_v1_buffer *spperf_v1_take(struct spperf_v1_pool *pool, long owner_tid, long tid)
{
	struct spperf_v1_buffer *at = __atomic_load_n(&pool->first, __ATOMIC_ACQUIRE);
	while (at && (__atomic_load_n(&at->owner_tid, __ATOMIC_RELAXED) != owner_tid ||
	              !__sync_bool_compare_and_swap(&at->owner_tid, owner_tid, tid)))
		at = at->next;
	return at;
}

SPPERF_V1_INLINE struct spperf_v1_buffer *spperf_v1_claim(struct spperf_v1_pool *pool)
{
	long tid = spperf_v1_syscall(SPPERF_V1_SYS_GETTID, 0, 0, 0, 0);
	struct spperf_v1_buffer *buffer = spperf_v1_take(pool, tid, tid);
	if (buffer)
		return buffer;

	buffer = spperf_v1_take(pool, 0, tid);
	if (!buffer && __atomic_load_n(&pool->count, __ATOMIC_RELAXED) >
	                       2 * __atomic_load_n(&pool->alive_at_last_sweep, __ATOMIC_RELAXED)) {
		spperf_v1_sweep(pool);
		buffer = spperf_v1_take(pool, 0, tid);
	}
	if (!buffer) {
		buffer = (struct spperf_v1_buffer *)spperf_v1_map(sizeof(*buffer));
		if (!buffer)
			return buffer;
		buffer->owner_tid = tid;
		do
			buffer->next = __atomic_load_n(&pool->first, __ATOMIC_RELAXED);
		while (!__sync_bool_compare_and_swap(&pool->first, buffer->next, buffer));
		__atomic_fetch_add(&pool->count, 1, __ATOMIC_RELAXED);
	}
	buffer->claimed_at = spperf_v1_monotonic_ns() | 1;
	__atomic_thread_fence(__ATOMIC_RELEASE);
	buffer->handed_over = 0;
	buffer->published = 0;
	buffer->reserved = 0;
	buffer->writing_since = 0;
	return buffer;
}

SPPERF_V1_INLINE void spperf_v1_find_buffer(struct spperf_v1_thread_state *thread)
{
	uint64_t all_signals = ~0UL, blocked = 0;
	spperf_v1_syscall(SPPERF_V1_SYS_SIGPROCMASK, 2 /* SIG_SETMASK */, (long)&all_signals, (long)&blocked, 8);
	struct spperf_v1_pool *pool = spperf_v1_find_pool();
	thread->buffer = pool ? spperf_v1_claim(pool) : SPPERF_V1_NULL;
	spperf_v1_syscall(SPPERF_V1_SYS_SIGPROCMASK, 2, (long)&blocked, 0, 8);
}

/* Advances a cursor in one step, as far as this thread's signal handlers can tell. Returns where it was. */
SPPERF_V1_INLINE uint64_t spperf_v1_reserve(struct spperf_v1_buffer *buffer, uint64_t step)
{
#ifdef __x86_64__
	__asm__ __volatile__("xadd {%0, %1|%1, %0}" : "+r"(step), "+m"(buffer->reserved) : : "memory", "cc");
	return step;
#else
	return __atomic_fetch_add(&buffer->reserved, step, __ATOMIC_ACQUIRE);
#endif
}

struct spperf_v1_record {
	unsigned kind;
	const char *place;
	const char *name;
	/* One more than the limit, for a text that is longer. */
	size_t name_length;
	uint64_t value;
	const char *tag;
	size_t tag_length;
};

SPPERF_V1_INLINE void spperf_v1_put(struct spperf_v1_buffer *buffer, uint64_t *at, uint64_t word)
{
	buffer->words[(*at)++ % SPPERF_V1_RING_WORDS] = word;
}

SPPERF_V1_INLINE void spperf_v1_put_text(struct spperf_v1_buffer *buffer, uint64_t *at, const char *text, size_t length)
{
	spperf_v1_put(buffer, at, length);
	for (size_t done = 0; done < length; done += 8) {
		uint64_t word = 0;
		if (length - done >= 8)
			__builtin_memcpy(&word, text + done, 8);
		else
			for (size_t i = length; i > done; i--)
				word = word << 8 | (unsigned char)text[i - 1];
		spperf_v1_put(buffer, at, word);
	}
}

/* A marker that interrupts another leaves it to that one to publish both, and only counts what does not fit. */
SPPERF_V1_INLINE void spperf_v1_append(struct spperf_v1_buffer *buffer, struct spperf_v1_record record, uint64_t now)
{
	/* A thread repeats its name now and then, so losing that is no loss. */
	uint64_t counted = (record.kind & SPPERF_V1_KIND_MASK) == SPPERF_V1_THREAD_NAME ? 0 : SPPERF_V1_ONE_RECORD;
	uint64_t interrupted = buffer->writing_since;
	if (__builtin_expect(!interrupted, 1)) {
		buffer->writing_since = now;
	} else if ((uint32_t)(buffer->reserved - buffer->handed_over) >= SPPERF_V1_NESTED_WORDS) {
		spperf_v1_reserve(buffer, counted);
		return;
	}

	uint64_t size = 2 + SPPERF_V1_IS(record.kind, SPPERF_V1_WITH_VALUE) +
	                SPPERF_V1_IS(record.kind, SPPERF_V1_WITH_NAME) + (record.name_length + 7) / 8 +
	                (record.tag_length ? 1 + (record.tag_length + 7) / 8 : 0);
	uint64_t at = spperf_v1_reserve(buffer, counted + size);
	spperf_v1_put(buffer, &at, (uint64_t)record.kind << 56 | size << 48 | ((uintptr_t)record.place << 16 >> 16));
	spperf_v1_put(buffer, &at, now);
	if (SPPERF_V1_IS(record.kind, SPPERF_V1_WITH_VALUE))
		spperf_v1_put(buffer, &at, record.value);
	if (record.kind & SPPERF_V1_COPIED_NAME)
		spperf_v1_put_text(buffer, &at, record.name, record.name_length);
	else if (SPPERF_V1_IS(record.kind, SPPERF_V1_WITH_NAME))
		spperf_v1_put(buffer, &at, (uintptr_t)record.name);
	if (record.tag_length)
		spperf_v1_put_text(buffer, &at, record.tag, record.tag_length);

	while (!interrupted) {
		__atomic_store_n(&buffer->published, buffer->reserved, __ATOMIC_RELEASE);
		buffer->writing_since = 0;
		if (__builtin_expect(buffer->published == buffer->reserved, 1))
			break;
		buffer->writing_since = now;
	}
}

/* Hands over what was published, and tells the recorders about this thread and this module. */
SPPERF_V1_SHARED struct spperf_v1_buffer *spperf_v1_hand_over(struct spperf_v1_thread_state *thread, unsigned clock)
{
	if (!thread->buffer || !thread->buffer->claimed_at)
		spperf_v1_find_buffer(thread);
	struct spperf_v1_buffer *buffer = thread->buffer;
	if (!buffer) {
		spperf_v1_probe_batch(buffer, &spperf_v1_module);
		return buffer;
	}

	uint64_t now = spperf_v1_now(clock), handed_over = buffer->handed_over, published = buffer->published;
	spperf_v1_probe_batch(buffer, &spperf_v1_module);
	thread->announced_at = now;
	if (!buffer->writing_since) {
		/* A signal handler may have got further meanwhile. */
		(void)__sync_val_compare_and_swap(&buffer->handed_over, handed_over, published);
	} else if ((int64_t)(now - buffer->writing_since) > SPPERF_V1_ABANDONED) {
		uint64_t reserved = buffer->reserved;
		buffer->handed_over = reserved;
		buffer->published = reserved;
		buffer->writing_since = 0;
	}

	if (thread->name[0]) {
		unsigned kind = SPPERF_V1_THREAD_NAME | SPPERF_V1_COPIED_NAME | clock;
		size_t length = spperf_v1_strnlen(thread->name, sizeof(thread->name));
		struct spperf_v1_record record = { kind, SPPERF_V1_NULL, thread->name, length, 0, SPPERF_V1_NULL, 0 };
		spperf_v1_append(buffer, record, now);
	}
	return buffer;
}

SPPERF_V1_INLINE struct spperf_v1_thread_state *spperf_v1_this_thread(void)
{
#if defined(__PIC__) && !defined(__PIE__) && !defined(SPPERF_V1_STATIC_TLS)
	/* In a library from dlopen, the C library allocates a thread's variables at their first use. */
	volatile int *error = &errno;
	int saved = *error;
	struct spperf_v1_thread_state *volatile thread = &spperf_v1_thread;
	*error = saved;
	return thread;
#else
	return &spperf_v1_thread;
#endif
}

/* The recorder knows whether the kernel trusts the TSC, and says so by the probe that it attaches to. */
SPPERF_V1_INLINE unsigned spperf_v1_clock(void)
{
	return SPPERF_V1_BY_MACHINE(spperf_v1_module.semaphores.of.batch ? 0 : SPPERF_V1_TSC, 0);
}

SPPERF_V1_INLINE int spperf_v1_is_due(const struct spperf_v1_thread_state *thread,
                                      const struct spperf_v1_buffer *buffer, uint64_t now)
{
	return !buffer || !buffer->claimed_at || now - thread->announced_at >= SPPERF_V1_LEASE ||
	       (uint32_t)(buffer->published - buffer->handed_over) >= SPPERF_V1_BATCH_WORDS;
}

SPPERF_V1_INLINE void spperf_v1_write(struct spperf_v1_record record)
{
	if (!spperf_v1_is_recorded(&spperf_v1_module))
		return;
	struct spperf_v1_thread_state *thread = spperf_v1_this_thread();
	struct spperf_v1_buffer *buffer = thread->buffer;
	unsigned clock = spperf_v1_clock();
	uint64_t now = spperf_v1_now(clock);
	if (__builtin_expect(spperf_v1_is_due(thread, buffer, now), 0)) {
		buffer = spperf_v1_hand_over(thread, clock);
		if (!buffer)
			return;
		/* The time that this took stays outside the span. */
		if (!SPPERF_V1_IS(record.kind, SPPERF_V1_ENDING))
			now = spperf_v1_now(clock);
	}
	record.kind |= clock;
	spperf_v1_append(buffer, record, now);
}

/* For bpftrace and perf, which cannot read a page that was never touched: hence the copy. */
SPPERF_V1_SHARED void spperf_v1_trace(unsigned kind, const char *place, const char *name, size_t length)
{
	kind &= SPPERF_V1_KIND_MASK;
	if (kind <= SPPERF_V1_BEGIN && spperf_v1_module.semaphores.of.span_begin) {
		char copy[SPPERF_V1_NAME_LIMIT + 1];
		length = name ? spperf_v1_strnlen(name, length < sizeof(copy) ? length : sizeof(copy) - 1) : 0;
		if (length)
			__builtin_memcpy(copy, name, length);
		copy[length] = 0;
		if (place)
			(void)*(const volatile char *)place;
		spperf_v1_probe_span_begin(copy, place);
	} else if (kind == SPPERF_V1_END || kind == SPPERF_V1_SCOPE_END) {
		spperf_v1_probe_span_end();
	}
}

SPPERF_V1_INLINE void spperf_v1_deliver(struct spperf_v1_record record)
{
	if (__builtin_expect(spperf_v1_module.semaphores.any >> 32 != 0, 0))
		spperf_v1_trace(record.kind, record.place, record.name,
		                record.kind & SPPERF_V1_COPIED_NAME ? record.name_length : SPPERF_V1_NAME_LIMIT);
	spperf_v1_write(record);
}

/* A record with no text to copy. Every spperf_v1_emit function returns `place`. */
SPPERF_V1_SHARED const char *spperf_v1_emit(unsigned kind, const char *place, const char *name, uint64_t value)
{
	struct spperf_v1_record record = { kind & SPPERF_V1_KIND_MASK, place, name, 0, value, SPPERF_V1_NULL, 0 };
	spperf_v1_deliver(record);
	return place;
}

/* Most records are the ends of scopes, timed by the TSC. With the kind known, they need no call or frame. */
SPPERF_V1_INLINE const char *spperf_v1_emit_edge(unsigned kind, const char *place, const char *name)
{
	if (SPPERF_V1_BY_MACHINE(spperf_v1_module.semaphores.any == SPPERF_V1_ONLY_TSC_BATCHES, 0)) {
		struct spperf_v1_thread_state *thread = spperf_v1_this_thread();
		struct spperf_v1_buffer *buffer = thread->buffer;
		uint64_t now = spperf_v1_now(SPPERF_V1_TSC);
		if (__builtin_expect(!spperf_v1_is_due(thread, buffer, now), 1)) {
			struct spperf_v1_record record = { kind | SPPERF_V1_TSC, place, name, 0, 0, SPPERF_V1_NULL, 0 };
			spperf_v1_append(buffer, record, now);
			return place;
		}
	}
	return spperf_v1_emit(kind, place, name, 0);
}

SPPERF_V1_SHARED const char *spperf_v1_open(const char *place, const char *name)
{
	return spperf_v1_emit_edge(SPPERF_V1_SCOPE_BEGIN, place, name);
}

SPPERF_V1_SHARED void spperf_v1_close(const char *place)
{
	spperf_v1_emit_edge(SPPERF_V1_SCOPE_END, place, SPPERF_V1_NULL);
}

SPPERF_V1_SHARED const char *spperf_v1_emit_record(const struct spperf_v1_record *record)
{
	spperf_v1_deliver(*record);
	return record->place;
}

SPPERF_V1_SHARED const char *spperf_v1_emit_text(unsigned kind, const char *place, const char *name, uint64_t value,
                                                 const char *tag)
{
	struct spperf_v1_record record = { kind, place, name, 0, value, tag, 0 };
	if (name && (kind & SPPERF_V1_COPIED_NAME))
		record.name_length = spperf_v1_strnlen(name, SPPERF_V1_NAME_LIMIT + 1);
	if (tag)
		record.tag_length = spperf_v1_strnlen(tag, SPPERF_V1_TAG_LIMIT + 1);
	return spperf_v1_emit_record(&record);
}

SPPERF_V1_SHARED void spperf_v1_begin_named(const char *place, const char *text, size_t length)
{
	struct spperf_v1_record record = {
		SPPERF_V1_BEGIN | SPPERF_V1_COPIED_NAME, place, text, 0, 0, SPPERF_V1_NULL, 0
	};
	if (text)
		record.name_length = length > SPPERF_V1_NAME_LIMIT ? SPPERF_V1_NAME_LIMIT + 1 : length;
	spperf_v1_emit_record(&record);
}

SPPERF_V1_INLINE void spperf_v1_end_scope(const char **place)
{
	if (__builtin_expect(*place != SPPERF_V1_NULL, 0))
		spperf_v1_close(*place);
}

SPPERF_V1_INLINE uint64_t spperf_v1_bits(double value)
{
	uint64_t bits;
	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

SPPERF_V1_SHARED void spperf_v1_name_thread(const char *name)
{
	struct spperf_v1_thread_state *thread = spperf_v1_this_thread();
	size_t length = name ? spperf_v1_strnlen(name, sizeof(thread->name) - 1) : 0;
	if (length)
		__builtin_memcpy(thread->name, name, length);
	thread->name[length] = 0;
	if (spperf_v1_is_recorded(&spperf_v1_module))
		spperf_v1_hand_over(thread, spperf_v1_clock());
}

/*
 * The slot of the recorder that launched us, as a bit, or 0. It puts its id into the environment, followed by "!" if
 * it does not follow the command's children.
 */
SPPERF_V1_INLINE uint64_t spperf_v1_launcher(void)
{
	long pid = 0;
	const char *text = spperf_v1_getenv("SPPERF_RECORDER");
	if (!text)
		return 0;
	for (; *text >= '0' && *text <= '9' && pid < 100000000; text++)
		pid = pid * 10 + (*text - '0');
	if (!pid || (*text == '!' ? spperf_v1_syscall(SPPERF_V1_SYS_GETPPID, 0, 0, 0, 0) != pid
	                          : spperf_v1_syscall(SPPERF_V1_SYS_KILL, pid, 0, 0, 0) == -ESRCH))
		return 0;
	return 1UL << pid % SPPERF_V1_SLOTS;
}

/*
 * A recorder hears of a new module only after it was mapped, and never stops the process. So a module that finds its
 * process being recorded waits here, briefly, until those recorders have attached to it too.
 */
SPPERF_V1_SHARED void spperf_v1_construct(void)
{
	if (spperf_v1_module.start)
		return;
	struct spperf_v1_survey survey = { SPPERF_V1_NULL, 0, 0 };
	spperf_v1_each_image(spperf_v1_visit_image, &survey);
	uint64_t launcher = spperf_v1_launcher(), awaited = launcher | survey.recorders;

	struct spperf_v1_timespec pause = { 0, 500000 };
	unsigned pauses = survey.any_waited_in_vain ? 0 : launcher ? 2000 : 400;
	for (; pauses && (awaited & ~spperf_v1_recorders(&spperf_v1_module)); pauses--)
		spperf_v1_syscall(SPPERF_V1_SYS_NANOSLEEP, (long)&pause, 0, 0, 0);
	spperf_v1_module.waited_in_vain = !pauses;
	spperf_v1_module.start = awaited && !(awaited & ~spperf_v1_recorders(&spperf_v1_module)) ? 1 : 2;
}

__attribute__((constructor(101), SPPERF_V1_PLAIN)) static void spperf_v1_constructor(void)
{
	spperf_v1_construct();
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
