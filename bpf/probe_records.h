/*
 * The cookies, records and map entries that the BPF programs of --span-func and --span-usdt share with the recorder.
 * --alloc uses the same cookie, and has the rest in allocation_records.h.
 */
#pragma once

#include "bpf/records.h"

/* The most calls of --span-func, and spans of --span-usdt, that can be open at once in a thread. */
#define CALL_DEPTH_LIMIT 2000
#define PROBE_SPAN_DEPTH_LIMIT 100

/*
 * The size of the map that holds, for all threads together, the open calls that do not fit into a thread's own state.
 */
#define DEEP_CALL_LIMIT (1 << 17)

/* The most USDT sites in all files together, and the most span begins and ends that can share one probed address. */
#define PROBE_SITE_LIMIT 4096
#define SITES_PER_COOKIE 4

/* The most function entries at which --span-func reads arguments, and the most spans of pairs that can be open. */
#define FUNCTION_SITE_LIMIT 4096
#define OPEN_PAIR_LIMIT (1 << 17)

/*
 * How much of a tag's text is read. It is one byte more than a tag may have, so that a longer text can be recognized.
 */
#define TAG_PART_BYTES 1025
/* The most arguments that one tag is made of. A Java method takes two: its class and its name. */
#define TAG_PART_LIMIT 2

enum probe_record_type {
	RECORD_FUNCTION_SPAN = RECORD_TYPE(SOURCE_FUNCTION_SPANS, 0),
	/* An edge of a span between two functions. Its `span` is the index of the rule. */
	RECORD_FUNCTION_PAIR = RECORD_TYPE(SOURCE_FUNCTION_SPANS, 1),
	RECORD_PROBE_SPAN = RECORD_TYPE(SOURCE_PROBE_SPANS, 0),
};

/* What kind of instruction a probe of --alloc or --span-func is on. One instruction can be of several kinds. */
enum probe_flag {
	/* A function's entry: one of the first instructions, which every call runs. */
	AT_ENTRY = 1 << 0,
	/* A return instruction. */
	AT_RETURN = 1 << 1,
	/*
	 * A tail call whose destination has no probes that would end the call: it leaves the file, or goes through a
	 * pointer.
	 */
	AT_TAIL_CALL = 1 << 2,
	/*
	 * The return address of a call to a function that has an AT_TAIL_CALL. When it is hit, that call has just
	 * returned.
	 */
	AT_RETURN_SITE = 1 << 3,
	/* The entries of __cxa_begin_catch() and longjmp(). */
	AT_CATCH = 1 << 4,
	AT_LONG_JUMP = 1 << 5,
	/* This entry can be reached by a jump, and not only by a call. */
	IS_JUMPED_TO = 1 << 6,
	/* The function is written in Go. */
	IN_GO = 1 << 7,
	/* The function's end is seen by a return probe. */
	HAS_RETURN_PROBE = 1 << 8,
	/*
	 * The cookie is that of the return probe itself, and not of the entry. It is used only when the probe is not
	 * attached as a uprobe session (see capture/uprobes/attach.h), since a session has one cookie for both.
	 */
	IS_RETURN_PROBE = 1 << 9,
	/* For --alloc, these two say where an AT_TAIL_CALL leads: to an allocator, or to memset() or memcpy(). */
	TO_ALLOCATOR = 1 << 14,
	TO_MEMORY_FUNCTION = 1 << 15,
};

/* The cookie of a probe of --alloc or --span-func. Cookies for the same address are merged by OR. */
union function_cookie {
	__u64 bits;
	struct {
		/* Bits of enum probe_flag. */
		__u16 flags;
		/*
		 * At an entry: a signature (allocation_records.h) for --alloc, or the index of the function for
		 * --span-func.
		 */
		__u16 subject;
		/*
		 * At an entry, this is how far the stack pointer has moved down since the function's first instruction.
		 */
		__u16 stack_bytes;
		/* At an entry of --span-func whose arguments are read: an index into the map `function_sites`. */
		__u16 site;
	};
};

/* Whether a record begins or ends a span, and how exact the end is. */
enum span_record_edge {
	EDGE_BEGIN,
	EDGE_END,
	/* The span is ended early, at a tail call, before the function that it jumps to has run. */
	EDGE_TAIL_CALL,
	/* The span lost its end. It was later found to be over, but when it really ended is not known. */
	EDGE_ABANDONED,
	/* The span stays open, but the function that began it has returned. See EVENT_SPAN_FUNCTION_LEFT. */
	EDGE_FUNCTION_LEFT,
};

struct span_record {
	struct record_header header;
	/* How many of the thread's span events were lost just before this record, and the time of the first of them. */
	__u64 lost_count;
	__u64 lost_ns;
	union {
		/* The id of the async span of a pair or of a call in a goroutine, or 0 for an ordinary span. */
		__u64 async_id;
		/* For EDGE_FUNCTION_LEFT, how long the thread has been on the CPU. It left the function meanwhile. */
		__u64 on_cpu_ns;
	};
	/* For a call that has begun the span of a pair, that span's id. The thread works for it during the call. */
	__u64 pair_id;
	/* In a Go function, the id of the goroutine. Otherwise 0. */
	__u64 goroutine;
	/* The index of the function of --span-func, or of the span rule. */
	__u16 span;
	/* An enum span_record_edge. */
	__u16 edge;
	union {
		/* For a USDT probe, the site's index in the map `probe_sites`. */
		__u32 site;
		/* For EDGE_FUNCTION_LEFT, how many open spans of the same rule lie inside this one. */
		__u32 inner_count;
	};
};

struct tag_part {
	/* The value of the probe's argument. */
	__s64 value;
	/* The length of the text that the argument points at. It is negative if the text could not be read. */
	__s64 length;
	char text[TAG_PART_BYTES + 7];
};

/* A span record with its tag. It is sent truncated, just after the text of the last part that is in use. */
struct tagged_span_record {
	struct span_record span;
	struct tag_part parts[TAG_PART_LIMIT];
};

/* The start of a struct tagged_span_record, for --span-func, whose tags have only one part. */
struct tagged_call_record {
	struct span_record span;
	struct tag_part part;
};

/* Where a probe has one argument. The members mean the same as in struct usdt_argument (binary/elf/usdt.h). */
struct probe_operand {
	__s64 offset;
	__u8 is_in_register;
	__u8 is_in_memory;
	/* 0 if there is no such operand. */
	__u8 size_bytes;
	__u8 is_signed;
	__u8 base;
	__u8 index;
	__u8 scale;
};

/* Where a probe has one part of a tag. */
struct tag_location {
	struct probe_operand value;
	/* The argument with the text's length. If there is none, the text ends in NUL. */
	struct probe_operand length;
	__u8 is_text;
};

/* What to do when one site of a USDT probe is hit: begin or end a span, and where to find its tag. */
struct probe_site {
	__u16 span;
	__u8 is_end;
	/*
	 * The span's end probe is in the same function as this begin probe. So if this site is hit again in the same
	 * stack frame while the span is open, the end was jumped over.
	 */
	__u8 is_paired_in_frame;
	/* Where the function's return address is saved at such a begin probe, if that is known. */
	struct probe_operand return_address;
	struct tag_location parts[TAG_PART_LIMIT];
};

/* The entry of a function as one end of a pair: the argument that identifies the span, if any, and the pair's rule. */
struct pair_location {
	struct probe_operand key;
	__u16 rule;
};

/* What to do with the arguments at the entry of a function of --span-func. */
struct function_site {
	struct pair_location ended_pair;
	struct pair_location begun_pair;
	struct tag_location pair_tag;
	struct tag_location call_tag;
};
