#include "capture/sources/markers/memory.h"

#include <stdbool.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "system/process_memory.h"

static bool read_part(const struct span_batch *batch, size_t offset_bytes, void *to, size_t size_bytes)
{
	errno = EFAULT;
	return process_memory_read(batch->header.thread.tid, batch->buffer_address + offset_bytes, to, size_bytes) ==
	       size_bytes;
}

struct span_batch *marker_buffer_read_batch(const struct span_batch *previous)
{
	struct span_buffer_head before, after;
	if (!read_part(previous, 0, &before, sizeof(before)))
		return NULL;
	size_t count = MIN(SPAN_WORDS_BETWEEN(before.handed_over, before.published), SPAN_RING_WORDS);
	AUTO_FREE struct span_batch *batch = allocate(1, sizeof(*batch) + 8 * count);
	uint64_t *words = (uint64_t *)(batch + 1);
	size_t first = before.handed_over % SPAN_RING_WORDS, until_wrap = MIN(count, SPAN_RING_WORDS - first);
	if (!read_part(previous, sizeof(before) + 8 * first, words, 8 * until_wrap) ||
	    !read_part(previous, sizeof(before), words + until_wrap, 8 * (count - until_wrap)) ||
	    !read_part(previous, 0, &after, sizeof(after)))
		return NULL;
	if (before.claimed_at != previous->claimed_at || after.claimed_at != previous->claimed_at ||
	    SPAN_WORDS_BETWEEN(before.handed_over, before.published) > SPAN_RING_WORDS ||
	    SPAN_WORDS_BETWEEN(before.handed_over, after.reserved) > SPAN_RING_WORDS) {
		errno = EAGAIN;
		return NULL;
	}

	*batch = *previous;
	batch->header.time_ns = monotonic_ns();
	batch->module_address = 0;
	batch->question = batch->lost_before = 0;
	batch->flags &= SPAN_BATCH_VERSION_2;
	span_batch_set_cursors(batch, &before);
	batch->word_count = count;
	return TAKE(batch);
}
