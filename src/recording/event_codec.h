/*
 * Encodes and decodes one event. The events in a chunk are stored in runs. A run is a series of events in time order,
 * and has nothing to do with a run of the recorder. An event is its kind, a mask of the fields that follow, the time
 * since the run's previous event, a varint for each bit of the mask, and last the bytes of its tag. The functions are
 * inline because they run for every event.
 */
#pragma once

#include <sys/param.h>

#include "model/event.h"
#include "recording/layout.h"

/*
 * The bits of the mask. They are stored in recordings, so they must never change. The most common fields come first, so
 * that the mask usually fits in one byte.
 */
enum event_field {
	/* If the thread is absent, it is that of the run's previous event. Any other absent field is 0. */
	FIELD_THREAD,
	FIELD_SITE,
	FIELD_STACK,
	FIELD_WEIGHT,
	FIELD_DURATION,
	FIELD_FLAGS,
	FIELD_ID,
	FIELD_TEXT_LENGTH,
	FIELD_SOURCE,
	FIELD_WAIT_KIND,
	FIELD_RUNNABLE,
	FIELD_PEER,
	FIELD_VALUE,
	FIELD_PEER_PID,
	FIELD_TRACE_ID_HIGH,
	FIELD_TRACE_ID_LOW,
	FIELD_GOROUTINE,
	FIELD_PEER_GOROUTINE,
	FIELD_END
};

#define ENCODED_EVENT_LIMIT_BYTES ((3 + FIELD_END) * VARINT_LIMIT_BYTES + EVENT_TEXT_LIMIT)

/* The time and thread of a run's previous event, relative to which the next event is encoded. */
struct run_state {
	uint64_t time_ns;
	thread_id thread;
};

/* The bytes are reversed so that a round number such as 3.0 becomes a short varint. */
static inline uint64_t encode_double(double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof(bits));
	return __builtin_bswap64(bits);
}

static inline double decode_double(uint64_t encoded)
{
	uint64_t bits = __builtin_bswap64(encoded);
	double value;
	memcpy(&value, &bits, sizeof(value));
	return value;
}

/*
 * The event must not be earlier than the run's previous event, and `out` must have room for ENCODED_EVENT_LIMIT_BYTES.
 * Returns the end of the bytes written.
 */
static inline uint8_t *encode_event(uint8_t *out, struct run_state *run, const struct event *event)
{
	const uint64_t fields[FIELD_END] = {
		[FIELD_THREAD] = event->thread,
		[FIELD_SITE] = event->site,
		[FIELD_STACK] = event->stack,
		[FIELD_WEIGHT] = event->weight,
		[FIELD_DURATION] = event->duration_ns,
		[FIELD_FLAGS] = event->flags,
		[FIELD_ID] = event->id,
		[FIELD_TEXT_LENGTH] = event->text ? MIN(event->text_length, EVENT_TEXT_LIMIT) : 0,
		[FIELD_SOURCE] = event->source,
		[FIELD_WAIT_KIND] = event->wait_kind,
		[FIELD_RUNNABLE] = event->runnable_ns,
		[FIELD_PEER] = event->peer,
		[FIELD_VALUE] = encode_double(event->value),
		[FIELD_PEER_PID] = event->peer_pid,
		[FIELD_TRACE_ID_HIGH] = event->trace_id.high,
		[FIELD_TRACE_ID_LOW] = event->trace_id.low,
		[FIELD_GOROUTINE] = event->goroutine,
		[FIELD_PEER_GOROUTINE] = event->peer_goroutine,
	};
	unsigned mask = event->thread != run->thread;
#pragma GCC unroll 18
	for (unsigned field = FIELD_THREAD + 1; field < FIELD_END; field++)
		mask |= (unsigned)(fields[field] != 0) << field;

	*out++ = event->kind;
	out = encode_varint(out, mask);
	out = encode_varint(out, event->time_ns - run->time_ns);
	for (; mask; mask &= mask - 1)
		out = encode_varint(out, fields[__builtin_ctz(mask)]);
	*run = (struct run_state){ event->time_ns, event->thread };
	return fields[FIELD_TEXT_LENGTH] ? mempcpy(out, event->text, fields[FIELD_TEXT_LENGTH]) : out;
}

/*
 * The start of an encoded event. It is decoded separately, so that runs can be merged by time before the rest is read.
 */
struct event_head {
	uint64_t mask;
	uint8_t kind;
};

/* Also advances `run->time_ns` to the event's time. */
static inline struct event_head decode_event_head(struct cursor *cursor, struct run_state *run)
{
	struct event_head head = { .kind = (uint8_t)cursor_fixed(cursor, 1) };
	head.mask = cursor_varint(cursor);
	uint64_t elapsed_ns = cursor_varint(cursor);
	run->time_ns += MIN(elapsed_ns, TIME_LIMIT_NS);
	return head;
}

/*
 * Decodes the rest of an event. An id that is too large for its field becomes the field's maximum, which later checks
 * reject. The event's `text` points into the cursor's bytes.
 */
static inline void decode_event_body(struct cursor *cursor, struct run_state *run, struct event_head head,
                                     struct event *event)
{
	*event = (struct event){ .time_ns = run->time_ns, .kind = head.kind, .thread = run->thread };
	for (uint64_t mask = head.mask; mask; mask &= mask - 1) {
		uint64_t value = cursor_varint(cursor);
		switch (__builtin_ctzll(mask)) {
		case FIELD_THREAD:
			run->thread = event->thread = MIN(value, UINT32_MAX);
			break;
		case FIELD_SITE:
			event->site = MIN(value, UINT32_MAX);
			break;
		case FIELD_STACK:
			event->stack = MIN(value, UINT32_MAX);
			break;
		case FIELD_WEIGHT:
			event->weight = value;
			break;
		case FIELD_DURATION:
			event->duration_ns = MIN(value, TIME_LIMIT_NS);
			break;
		case FIELD_FLAGS:
			event->flags = (uint8_t)value;
			break;
		case FIELD_ID:
			event->id = value;
			break;
		case FIELD_TEXT_LENGTH:
			event->text_length = MIN(value, UINT32_MAX);
			break;
		case FIELD_SOURCE:
			event->source = MIN(value, UINT8_MAX);
			break;
		case FIELD_WAIT_KIND:
			event->wait_kind = value < WAIT_KIND_END ? value : WAIT_OTHER;
			break;
		case FIELD_RUNNABLE:
			event->runnable_ns = MIN(value, event->duration_ns);
			break;
		case FIELD_PEER:
			event->peer = MIN(value, UINT32_MAX);
			break;
		case FIELD_VALUE:
			event->value = decode_double(value);
			break;
		case FIELD_PEER_PID:
			event->peer_pid = MIN(value, UINT32_MAX);
			break;
		case FIELD_TRACE_ID_HIGH:
			event->trace_id.high = value;
			break;
		case FIELD_TRACE_ID_LOW:
			event->trace_id.low = value;
			break;
		case FIELD_GOROUTINE:
			event->goroutine = value;
			break;
		case FIELD_PEER_GOROUTINE:
			event->peer_goroutine = value;
			break;
		default:
			break;
		}
	}
	if (event->text_length)
		event->text = cursor_bytes(cursor, event->text_length);
}
