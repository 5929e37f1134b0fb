#include "capture/bpf/ring.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include "base/clock.h"

#define PAUSE_NS NS_PER_MS
#define PAUSE_LIMIT 3000

/* The first two pages of a ring each begin with one of its positions. */
enum ring_position {
	CONSUMER,
	PRODUCER,
	POSITION_COUNT,
};

struct ring {
	int fd;
	struct ring_buffer *reader;
	struct ring_handler handler;
	uint64_t round_ns;
	/* The pages with the positions, or MAP_FAILED. */
	void *pages;
	/* Whether ring_flush() has ever given up, and the reader's position when it last did. */
	bool has_given_up;
	uint64_t given_up_at;
};

static size_t pages_bytes(void)
{
	return POSITION_COUNT * (size_t)getpagesize();
}

static int handle_record(void *context, void *record, size_t size_bytes)
{
	struct ring *ring = context;
	const struct record_header *header = record;
	bool ends_round = header->time_ns > ring->round_ns;
	if (ends_round)
		ring->handler.catch_up(ring->handler.context);
	ring->handler.handle(ring->handler.context, header, size_bytes);
	return ends_round ? -EAGAIN : 0;
}

static bool open_ring(struct ring *ring, const char *name, uint32_t size_bytes, int array_fd, uint32_t slot)
{
	ring->fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, name, 0, 0, size_bytes, NULL);
	if (ring->fd < 0 || bpf_map_update_elem(array_fd, &slot, &ring->fd, BPF_ANY) != 0)
		return false;
	ring->reader = ring_buffer__new(ring->fd, handle_record, ring, NULL);
	if (ring->reader)
		ring->pages = mmap(NULL, pages_bytes(), PROT_READ, MAP_SHARED, ring->fd, 0);
	return ring->pages != MAP_FAILED;
}

struct ring *ring_create(const char *name, uint32_t size_bytes, int array_fd, uint32_t slot,
                         struct ring_handler handler)
{
	struct ring *ring = NEW(struct ring);
	*ring = (struct ring){ .fd = -1, .handler = handler, .pages = MAP_FAILED };
	if (open_ring(ring, name, size_bytes, array_fd, slot))
		return ring;
	int failure = errno;
	ring_free(ring);
	errno = failure;
	return NULL;
}

void ring_free(struct ring *ring)
{
	if (!ring)
		return;
	ring_buffer__free(ring->reader);
	if (ring->pages != MAP_FAILED)
		munmap(ring->pages, pages_bytes());
	cleanup_fd(&ring->fd);
	free(ring);
}

int ring_fd(const struct ring *ring)
{
	return ring->fd;
}

bool ring_drain(struct ring *ring, uint64_t round_ns)
{
	ring->round_ns = round_ns;
	return ring_buffer__consume(ring->reader) < 0;
}

static uint64_t read_position(const struct ring *ring, enum ring_position position)
{
	const uint64_t *words = ring->pages;
	return __atomic_load_n(&words[position * (size_t)getpagesize() / sizeof(*words)], __ATOMIC_ACQUIRE);
}

uint64_t ring_end(const struct ring *ring)
{
	return read_position(ring, PRODUCER);
}

bool ring_has_reached(const struct ring *ring, uint64_t position)
{
	return read_position(ring, CONSUMER) >= position;
}

bool ring_flush(struct ring *ring, bool (*drain)(void *context), void *context, struct sink *sink)
{
	uint64_t end = ring_end(ring);
	struct timespec pause = timespec_from_ns(PAUSE_NS);
	for (int count = 0; count < PAUSE_LIMIT; count++) {
		drain(context);
		if (ring_has_reached(ring, end))
			return true;
		if (ring->has_given_up && ring->given_up_at == read_position(ring, CONSUMER))
			break;
		nanosleep(&pause, NULL);
	}
	ring->has_given_up = true;
	ring->given_up_at = read_position(ring, CONSUMER);
	sink_notice_loss(sink, "some events may be missing: a thread that was handing them to spperf got no CPU time "
	                       "for seconds");
	return false;
}
