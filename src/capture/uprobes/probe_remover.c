#include "capture/uprobes/probe_remover.h"

#include "base/array.h"
#include "base/threads.h"

struct removal {
	/* Arrays. */
	ARRAY(struct probe_link) links;
	ARRAY(struct probe_batch) inherited;
	struct error *error;
};

struct probe_remover {
	struct removal waiting;
	/* It belongs to the thread, while there is one. */
	struct removal running;
	pthread_t thread;
	bool has_thread;
};

struct probe_remover *probe_remover_create(void)
{
	return NEW(struct probe_remover);
}

void probe_remover_add_links(struct probe_remover *remover, ARRAY(struct probe_link) links)
{
	FOR_EACH(link, links)
		arrput(remover->waiting.links, *link);
	arrfree(links);
}

void probe_remover_add_inherited(struct probe_remover *remover, struct probe_batch batch)
{
	FOR_EACH(known, remover->waiting.inherited)
		if (known->points == batch.points)
			return;
	arrput(remover->waiting.inherited, batch);
}

static void *run_removal(void *context)
{
	struct removal *removal = context;
	FOR_EACH(batch, removal->inherited)
		removal->error = error_first(removal->error, uprobes_remove_inherited(batch));
	arrfree(removal->inherited);
	uprobes_detach(TAKE(removal->links));
	return NULL;
}

struct error *probe_remover_tick(struct probe_remover *remover)
{
	if (remover->has_thread && pthread_tryjoin_np(remover->thread, NULL) != 0)
		return NULL;
	remover->has_thread = false;
	struct error *failure = TAKE(remover->running.error);
	if (!remover->waiting.links && !remover->waiting.inherited)
		return failure;
	remover->running = remover->waiting;
	remover->waiting = (struct removal){ 0 };
	struct error *error = thread_start(&remover->thread, "spperf-detach", run_removal, &remover->running);
	remover->has_thread = !error;
	if (error)
		run_removal(&remover->running);
	error_free(error);
	return failure;
}

void probe_remover_free(struct probe_remover *remover)
{
	/* Inherited probes go away with the last links. */
	arrfree(remover->waiting.inherited);
	uprobes_detach(remover->waiting.links);
	if (remover->has_thread)
		pthread_join(remover->thread, NULL);
	error_free(remover->running.error);
	free(remover);
}
