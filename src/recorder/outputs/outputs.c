#include "recorder/outputs/outputs.h"

#include <malloc.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "cli/terminal.h"
#include "recorder/outputs/output.h"

/* Each segment that waits for slow symbols or a slow disk has a catalog, so past this many the newest grows instead. */
#define UNWRITTEN_LIMIT 8

/* A cut this close to the end would leave a last file with next to nothing in it. */
#define LAST_CUT_NS (50 * NS_PER_MS)

/* malloc keeps what each thread once needed, as for loading BPF or for a burst, unless it is told to give that back. */
#define TRIM_INTERVAL_NS (2 * NS_PER_SECOND)

struct keeper {
	const struct keeper_type *type;
	void *state;
};

struct keeping {
	/* An array. */
	ARRAY(struct keeper) keepers;
	uint64_t last_cut_ns;
	/* When the latest cuts were asked for. The capture also begins segments by itself, which do not count. */
	uint64_t cut_times_ns[UNWRITTEN_LIMIT - 1];
	size_t cut_count;
	/* The end of the last segment that is whole. */
	_Atomic uint64_t written_ns;
	/* It belongs to the thread that writes. */
	uint64_t next_trim_ns;
};

/* Points `keeper` at each keeper that has this callback. */
#define FOR_EACH_KEEPER(keeper, keeping, callback)                                                                     \
	FOR_EACH(keeper, (keeping)->keepers)                                                                           \
		if ((keeper)->type->callback)

static struct error *add_keeper(struct keeping *keeping, const struct keeper_type *type,
                                const struct keeping_settings *settings, const struct user *user)
{
	arrput(keeping->keepers, (struct keeper){ .type = type });
	return type->create(settings, user, &arrlast(keeping->keepers).state);
}

struct error *keeping_create(const struct keeping_settings *settings, const struct user *user, struct keeping **out)
{
	AUTO(keeping_free) struct keeping *keeping = NEW(struct keeping);
	if (settings->server.url)
		TRY(add_keeper(keeping, &pushing_keeper, settings, user));
	if (settings->flight_ns)
		TRY(add_keeper(keeping, &flight_keeper, settings, user));
	else if (settings->rotate_ns)
		TRY(add_keeper(keeping, &rotating_keeper, settings, user));
	else if (settings->output)
		TRY(add_keeper(keeping, &file_keeper, settings, user));
	*out = TAKE(keeping);
	return NULL;
}

void keeping_free(struct keeping *keeping)
{
	if (!keeping)
		return;
	FOR_EACH(keeper, keeping->keepers)
		keeper->type->free(keeper->state);
	arrfree(keeping->keepers);
	free(keeping);
}

static struct error *write_bytes(void *context, const uint8_t *bytes, size_t size_bytes)
{
	struct keeping *keeping = context;
	FOR_EACH(keeper, keeping->keepers)
		TRY(keeper->type->write(keeper->state, bytes, size_bytes));
	return NULL;
}

static struct error *end_segment(void *context, const struct session *session)
{
	struct keeping *keeping = context;
	FOR_EACH_KEEPER(keeper, keeping, end_segment)
		TRY(keeper->type->end_segment(keeper->state, session));
	keeping->written_ns = session->end_ns;
	if (keeping->next_trim_ns <= session->end_ns) {
		malloc_trim(0);
		keeping->next_trim_ns = session->end_ns + TRIM_INTERVAL_NS;
	}
	return NULL;
}

static void observe(void *context, const struct catalog *catalog, const struct event *event)
{
	struct keeping *keeping = context;
	FOR_EACH_KEEPER(keeper, keeping, observe)
		keeper->type->observe(keeper->state, catalog, event);
}

struct sink_output keeping_output(struct keeping *keeping)
{
	return (struct sink_output){
		.context = keeping, .write = write_bytes, .end_segment = end_segment, .observe = observe
	};
}

struct error *keeping_start(struct keeping *keeping)
{
	keeping->last_cut_ns = monotonic_ns();
	FOR_EACH_KEEPER(keeper, keeping, start)
		TRY(keeper->type->start(keeper->state, keeping->last_cut_ns));
	return NULL;
}

char *keeping_describe(const struct keeping *keeping)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	FOR_EACH_KEEPER(keeper, keeping, describe) {
		AUTO_FREE char *phrase = keeper->type->describe(keeper->state);
		fprintf(out, "%s; ", phrase);
	}
	fclose(out);
	return text;
}

void keeping_request(struct keeping *keeping)
{
	bool is_taken = false;
	FOR_EACH_KEEPER(keeper, keeping, request) {
		keeper->type->request(keeper->state);
		is_taken = true;
	}
	if (!is_taken)
		print_notice("SIGUSR1 does nothing without --flight or --rotate");
}

void keeping_step(struct keeping *keeping, struct capture *capture, uint64_t end_ns)
{
	uint64_t now_ns = monotonic_ns();
	uint64_t *oldest_cut_ns = &keeping->cut_times_ns[keeping->cut_count % COUNT_OF(keeping->cut_times_ns)];
	if (*oldest_cut_ns > keeping->written_ns || now_ns + LAST_CUT_NS > end_ns)
		return;
	enum rotation_kind cut = ROTATE_NONE;
	FOR_EACH_KEEPER(keeper, keeping, step) {
		enum rotation_kind wanted = keeper->type->step(keeper->state, now_ns, keeping->last_cut_ns);
		cut = MAX(cut, wanted);
	}
	if (cut == ROTATE_NONE)
		return;
	keeping->cut_count++;
	keeping->last_cut_ns = *oldest_cut_ns = now_ns;
	capture_rotate(capture, cut);
}

/* The files are safe before a server is waited for. */
struct error *keeping_finish(struct keeping *keeping, struct recorder *recorder, const struct totals *totals)
{
	struct error *error = NULL;
	FOR_EACH_KEEPER(keeper, keeping, finish)
		error = error_first(error, keeper->type->finish(keeper->state, totals));
	FOR_EACH_KEEPER(keeper, keeping, deliver)
		error = error_first(error, keeper->type->deliver(keeper->state, recorder));
	return error;
}
