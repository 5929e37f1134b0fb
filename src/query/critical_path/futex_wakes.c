#include "query/critical_path/futex_wakes.h"

/* A wake-up is moved back past at most this many others. Only a damaged recording has them further out of order. */
#define REORDER_LIMIT 4096

struct futex_key futex_key_of(uint32_t pid, uint64_t address, struct wait_site site)
{
	return (struct futex_key){ pid, site.is_in_condition_variable ? address & ~UINT64_C(7) : address };
}

void futex_wakes_add(struct futex_wakes *wakes, struct futex_key key, struct futex_wake wake)
{
	ARRAY(struct futex_wake) *list = &map_find_or_add(wakes->futexes, key)->value;
	/* Waits are read in the order in which their threads got a CPU, which is nearly that of their wake-ups. */
	size_t index = arrlenu(*list), lowest = index - MIN(index, REORDER_LIMIT);
	for (arrput(*list, wake); index > lowest && (*list)[index - 1].time_ns > wake.time_ns; index--)
		(*list)[index] = (*list)[index - 1];
	if (index)
		wake.time_ns = MAX(wake.time_ns, (*list)[index - 1].time_ns);
	(*list)[index] = wake;
	wakes->count++;
}

static size_t first_from(ARRAY(const struct futex_wake) list, uint64_t time_ns)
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

void futex_wakes_drop_before(struct futex_wakes *wakes, uint64_t time_ns)
{
	for (ptrdiff_t i = arrlen(wakes->futexes) - 1; i >= 0; i--) {
		struct futex_entry *futex = &wakes->futexes[i];
		size_t count = first_from(futex->value, time_ns);
		wakes->count -= count;
		if (count < arrlenu(futex->value)) {
			arrdeln(futex->value, 0, count);
			continue;
		}
		arrfree(futex->value);
		map_remove(wakes->futexes, futex->key);
	}
}

void futex_wakes_deinit(struct futex_wakes *wakes)
{
	FOR_EACH(futex, wakes->futexes)
		arrfree(futex->value);
	map_free(wakes->futexes);
}

ARRAY(const struct futex_wake) futex_wakes_find(const struct futex_wakes *wakes, struct futex_key key, uint64_t time_ns,
                                                size_t *index)
{
	ARRAY(const struct futex_wake) list = map_get(wakes->futexes, key);
	*index = first_from(list, time_ns);
	return list;
}
