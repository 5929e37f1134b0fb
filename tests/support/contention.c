#include "tests/support/contention.h"

#include <unistd.h>

const char *every_source(void)
{
	return text_of("-F 49 -e cpu-clock -e page-faults/1 --off-cpu --alloc --span-func outer_call "
	               "--span-func inner_call --span-usdt probed=contended:begin,contended:end --buffer-size %s",
	               sysconf(_SC_NPROCESSORS_ONLN) < 8 ? "64M" : "32M");
}

static bool stack_contains(const struct catalog *catalog, stack_id stack, const char *part)
{
	AUTO_ARRAY(frame_id) frames = NULL;
	catalog_stack_frames(catalog, stack, &frames);
	FOR_EACH(frame, frames)
		if (strstr(catalog_frame_name(catalog, *frame), part))
			return true;
	return false;
}

/*
 * Counts the calls of the workload's nap() that the recording has a wait for. A spurious wake-up splits one call into
 * several waits, so waits with no span between them count as one. On a real-time kernel a thread may also sleep on a
 * spinlock inside nap(), and those waits are ignored.
 */
static int64_t count_naps(const char *path)
{
	AUTO(recording_free) struct recording *recording = open_for_test(path);
	const struct catalog *catalog = recording_catalog(recording);
	AUTO(event_stream_free) struct event_stream *stream = event_stream_create(recording);
	/* Indexed by thread: when its last sleep ended, or 0 if the thread has begun a span since then. */
	AUTO_FREE uint64_t *slept_until_ns = NEW_ARRAY(uint64_t, catalog_count(catalog, TABLE_THREADS));
	int64_t count = 0;
	for (const struct event *event; (event = event_stream_next(stream));) {
		if (event->kind == EVENT_SPAN_BEGIN)
			slept_until_ns[event->thread] = 0;
		if (event->kind != EVENT_WAIT || event->wait_kind != WAIT_SLEEP ||
		    !stack_contains(catalog, event->stack, "nap") || stack_contains(catalog, event->stack, "rtlock"))
			continue;
		assert_true(event->time_ns - event->duration_ns >= slept_until_ns[event->thread]);
		count += !slept_until_ns[event->thread];
		slept_until_ns[event->thread] = event->time_ns;
	}
	return count;
}

/*
 * Fails on any loss but one: the kernel skips a sample, or the kprobe that ends a wait, if that CPU is already running
 * another BPF program of the kind or a system call on a BPF map. Returns the recording's session.
 */
static struct session check_losses(const char *path)
{
	AUTO(recording_free) struct recording *recording = open_for_test(path);
	struct session session = *recording_session(recording);
	for (enum loss_kind kind = 0; kind < LOSS_UNCOUNTED; kind++) {
		bool may_be_skipped = kind == LOSS_SAMPLES || kind == LOSS_WAITS;
		if (session.losses[kind] && (!may_be_skipped || session.loss_causes[kind] != 1U << CAUSE_KERNEL_BUSY))
			fail_msg("%s", run("spperf info %s | sed -n '/^Lost/,$p'", path).out);
	}
	return session;
}

/* Asserts that each expected event was either found or counted as lost, and that at least 80% were found. */
#define assert_accounted_for(found, expected, lost)                                                                    \
	assert_between(found, MAX((double)(expected) - (double)(lost), 0.8 * (double)(expected)), expected)

void check_contended_counts(const char *path, const char *out)
{
	yajl_val expected = json_parse(strchr(out, '{') ?: out);
	int64_t rounds = json_integer_at(expected, "rounds"), naps = json_integer_at(expected, "naps");
	struct session session = check_losses(path);

	static const char *const names[] = { "marked", "probed", "outer_call", "inner_call" };
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		yajl_val row = span_row(path, names[i]);
		assert_int_equal(json_integer_at(row, "count"), rounds);
		assert_int_equal(json_integer_at(row, "incomplete"), 0);
	}
	double faults = weight_of(folded(path, "--profile page-faults"), "^contended;[^[].*;work;touch_page ");
	assert_accounted_for(faults, rounds, session.losses[LOSS_SAMPLES]);
	assert_int_equal(weight_of(folded(path, "--profile alloc"), "^contended;[^[].*;work;allocate_block"),
	                 rounds * json_integer_at(expected, "block_bytes"));
	assert_int_equal(weight_of(folded(path, "--profile live"), ";allocate_block"), 0);
	assert_accounted_for(count_naps(path), naps, session.losses[LOSS_WAITS]);
}
