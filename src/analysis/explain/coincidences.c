#include "analysis/explain/coincidences.h"

void other_thread_deinit(struct other_thread *other)
{
	call_path_deinit(&other->path);
	free(other->tag);
}

void coincidences_deinit(struct coincidences *coincidences)
{
	FOR_EACH(other, coincidences->other_threads)
		other_thread_deinit(other);
	arrfree(coincidences->other_threads);
	arrfree(coincidences->counters);
	arrfree(coincidences->marks);
}
