#include "capture/bpf/ring_progress.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define PAUSE_NS NS_PER_MS
#define PAUSE_LIMIT 3000

/* Each of a ring's first pages begins with one of these positions. */
enum position {
	CONSUMER,
	PRODUCER,
	POSITION_COUNT,
};

bool ring_progress_init(struct ring_progress *progress, int ring_fd)
{
	void *pages = mmap(NULL, POSITION_COUNT * (size_t)getpagesize(), PROT_READ, MAP_SHARED, ring_fd, 0);
	*progress = (struct ring_progress){ .pages = pages == MAP_FAILED ? NULL : pages };
	return progress->pages;
}

void ring_progress_deinit(struct ring_progress *progress)
{
	if (progress->pages)
		munmap(progress->pages, POSITION_COUNT * (size_t)getpagesize());
}

static uint64_t read_position(const struct ring_progress *progress, enum position position)
{
	const uint64_t *words = progress->pages;
	return __atomic_load_n(&words[position * (size_t)getpagesize() / sizeof(*words)], __ATOMIC_ACQUIRE);
}

uint64_t ring_progress_end(const struct ring_progress *progress)
{
	return read_position(progress, PRODUCER);
}

bool ring_progress_has_reached(const struct ring_progress *progress, uint64_t position)
{
	return read_position(progress, CONSUMER) >= position;
}

bool ring_progress_drain_all(struct ring_progress *progress, void (*drain)(void *context), void *context,
                             struct sink *sink)
{
	uint64_t end = ring_progress_end(progress);
	struct timespec pause = timespec_from_ns(PAUSE_NS);
	for (int count = 0; count < PAUSE_LIMIT; count++) {
		drain(context);
		if (ring_progress_has_reached(progress, end))
			return true;
		if (progress->has_given_up && progress->given_up_at == read_position(progress, CONSUMER))
			break;
		nanosleep(&pause, NULL);
	}
	progress->has_given_up = true;
	progress->given_up_at = read_position(progress, CONSUMER);
	sink_notice_loss(sink, "some events may be missing: a thread that was handing them to spperf got no CPU time "
	                       "for seconds");
	return false;
}
