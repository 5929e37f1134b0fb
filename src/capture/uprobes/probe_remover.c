#include "capture/uprobes/probe_remover.h"

#include "base/array.h"
#include "base/threads.h"

struct removal_job {
	ARRAY(struct probe_link) links;
	ARRAY(struct probe_batch) inherited;
	struct error *error;
};

struct probe_remover {
	struct removal_job queued;
	/* While `has_thread` is set, only the background thread may touch this. */
	struct removal_job running;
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
		arrput(remover->queued.links, *link);
	arrfree(links);
}

void probe_remover_add_inherited(struct probe_remover *remover, struct probe_batch batch)
{
	/* One removal covers all processes, so a batch need not be queued twice. */
	FOR_EACH(known, remover->queued.inherited)
		if (known->points == batch.points)
			return;
	arrput(remover->queued.inherited, batch);
}

static void *run_removal(void *context)
{
	struct removal_job *removal = context;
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
	if (!remover->queued.links && !remover->queued.inherited)
		return failure;
	remover->running = remover->queued;
	remover->queued = (struct removal_job){ 0 };
	struct error *error = thread_start(&remover->thread, "spperf-detach", run_removal, &remover->running);
	remover->has_thread = !error;
	if (error)
		run_removal(&remover->running);
	error_free(error);
	return failure;
}

void probe_remover_free(struct probe_remover *remover)
{
	/* Inherited breakpoints need no more work: the kernel removes them together with the last link. */
	arrfree(remover->queued.inherited);
	uprobes_detach(remover->queued.links);
	if (remover->has_thread)
		pthread_join(remover->thread, NULL);
	error_free(remover->running.error);
	free(remover);
}
