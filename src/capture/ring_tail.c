#include "capture/ring_tail.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define PAUSE_NS NS_PER_MS
#define PAUSE_LIMIT 3000

/* A ring's first two pages begin with these positions. */
enum position {
	CONSUMER,
	PRODUCER,
};

/* 0 if it cannot be mapped. */
static uint64_t read_position(int ring_fd, enum position position)
{
	size_t page_bytes = (size_t)getpagesize();
	uint64_t *page = mmap(NULL, page_bytes, PROT_READ, MAP_SHARED, ring_fd, (off_t)(position * page_bytes));
	if (page == MAP_FAILED)
		return 0;
	uint64_t value = __atomic_load_n(page, __ATOMIC_ACQUIRE);
	munmap(page, page_bytes);
	return value;
}

void ring_drain_tail(int ring_fd, void (*drain)(void *context), void *context, struct sink *sink)
{
	uint64_t end = read_position(ring_fd, PRODUCER);
	struct timespec pause = timespec_from_ns(PAUSE_NS);
	for (int count = 0; count < PAUSE_LIMIT; count++) {
		drain(context);
		if (read_position(ring_fd, CONSUMER) >= end)
			return;
		nanosleep(&pause, NULL);
	}
	sink_notice_loss(sink, "the last events of a ring are missing: a thread that was writing to it got no CPU time "
	                       "for seconds");
}
