#include "ingest/jit_view.h"

#include "base/clock.h"

/* Blocks overlap, so that each instruction lies in one of them together with the bytes around it. */
#define OVERLAP_BYTES 32
#define BLOCK_STRIDE_BYTES (JIT_BLOCK_LIMIT_BYTES - 2 * OVERLAP_BYTES)

/* A copy serves for the samples of this long after it was made. From half this age on, it is renewed in advance. */
#define COPY_LIFETIME_NS (250 * NS_PER_MS)

/* The most blocks that one stack may use, and how many of the last ones jit_view_renew() considers. */
#define HELD_LIMIT 256
#define RENEWED_COUNT 16

static struct jit_block_key key_of_block(uint32_t pid, const struct code_region *region, uint64_t address)
{
	uint64_t aligned = address - address % BLOCK_STRIDE_BYTES;
	uint64_t start = MAX(aligned, region->start + OVERLAP_BYTES) - OVERLAP_BYTES;
	uint64_t end = MIN(aligned + BLOCK_STRIDE_BYTES + OVERLAP_BYTES, region->end);
	return (struct jit_block_key){ start, (uint32_t)(end - start), pid };
}

static const struct jit_block *find_held(const struct jit_view *view, struct jit_block_key key)
{
	for (size_t i = arrlenu(view->held); i-- > 0;)
		if (!memcmp(&view->held[i].request.key, &key, sizeof(key)))
			return view->held[i].block;
	return NULL;
}

static const struct jit_block *hold(struct jit_view *view, struct code_file *file, struct jit_block_key key)
{
	uint64_t time_ns = view->event->event.time_ns;
	struct jit_request request = { .key = key,
		                       .file = file,
		                       .tid = view->event->thread.tid,
		                       .since_ns = time_ns - MIN(time_ns, COPY_LIFETIME_NS),
		                       .renew_before_ns = time_ns - MIN(time_ns, COPY_LIFETIME_NS / 2) };
	struct jit_block *block = jit_reader_get(view->reader, &request);
	if (block)
		arrput(view->held, ((struct held_block){ request, block }));
	else
		view->awaited = file;
	return block;
}

struct jit_copy jit_view_copy(struct jit_view *view, struct code_file *file, const struct code_region *region,
                              uint64_t address)
{
	struct jit_block_key key = key_of_block(view->event->thread.pid, region, address);
	const struct jit_block *block = find_held(view, key);
	if (!block && arrlenu(view->held) < HELD_LIMIT)
		block = hold(view, file, key);
	if (!block)
		return (struct jit_copy){ .status = JIT_COPY_PENDING };
	size_t offset_bytes = address - key.address;
	if (offset_bytes >= block->size_bytes)
		return (struct jit_copy){ .status = JIT_COPY_UNREADABLE };
	struct code code = { block->bytes + offset_bytes, offset_bytes, block->size_bytes - offset_bytes };
	return (struct jit_copy){ JIT_COPY_READY, code, block->serial };
}

struct code_file *jit_view_renew(struct jit_view *view)
{
	struct code_file *awaited = NULL;
	size_t count = arrlenu(view->held);
	for (size_t i = count - MIN(count, RENEWED_COUNT); i < count; i++) {
		struct jit_request request = view->held[i].request;
		request.since_ns = view->event->event.time_ns;
		struct jit_block *block = jit_reader_get(view->reader, &request);
		if (block != view->held[i].block)
			awaited = request.file;
		jit_block_release(block);
	}
	return awaited;
}

void jit_view_clear(struct jit_view *view)
{
	FOR_EACH(held, view->held)
		jit_block_release(held->block);
	ARRAY_CLEAR(view->held);
	view->awaited = NULL;
}

void jit_view_deinit(struct jit_view *view)
{
	jit_view_clear(view);
	arrfree(view->held);
}
