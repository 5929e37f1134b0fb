#include "query/critical_path/wake_log.h"

/* A wake-up is moved back past at most this many others. Only a damaged recording has them further out of order. */
#define REORDER_LIMIT 4096

struct wake_key futex_key_of(uint32_t pid, uint64_t address, struct wait_site site)
{
	return (struct wake_key){ pid, site.is_in_condition_variable ? address & ~UINT64_C(7) : address };
}

void wake_log_add(struct wake_log *log, struct wake_key key, struct logged_wake wake)
{
	ARRAY(struct logged_wake) *list = &map_find_or_add(log->lists, key)->value;
	/* Waits are read in the order in which their threads got a CPU, which is nearly that of their wake-ups. */
	size_t index = arrlenu(*list), lowest = index - MIN(index, REORDER_LIMIT);
	for (arrput(*list, wake); index > lowest && (*list)[index - 1].time_ns > wake.time_ns; index--)
		(*list)[index] = (*list)[index - 1];
	if (index)
		wake.time_ns = MAX(wake.time_ns, (*list)[index - 1].time_ns);
	(*list)[index] = wake;
	log->count++;
}

static size_t first_from(ARRAY(const struct logged_wake) list, uint64_t time_ns)
{
	size_t low = 0;
	for (size_t high = arrlenu(list); low < high;) {
		size_t middle = low + (high - low) / 2;
		if (list[middle].time_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void wake_log_drop_before(struct wake_log *log, uint64_t time_ns)
{
	for (ptrdiff_t i = arrlen(log->lists) - 1; i >= 0; i--) {
		struct wake_list *list = &log->lists[i];
		size_t count = first_from(list->value, time_ns);
		log->count -= count;
		if (count < arrlenu(list->value)) {
			arrdeln(list->value, 0, count);
			continue;
		}
		arrfree(list->value);
		map_remove(log->lists, list->key);
	}
}

void wake_log_deinit(struct wake_log *log)
{
	FOR_EACH(list, log->lists)
		arrfree(list->value);
	map_free(log->lists);
}

ARRAY(const struct logged_wake) wake_log_find(const struct wake_log *log, struct wake_key key, uint64_t time_ns,
                                              size_t *index)
{
	ARRAY(const struct logged_wake) list = map_get(log->lists, key);
	*index = first_from(list, time_ns);
	return list;
}
