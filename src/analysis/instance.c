#include "analysis/instance.h"

#include "base/array.h"

void instances_offer(ARRAY(struct instance) *slowest, size_t limit, const struct span *span)
{
	uint64_t length_ns = span_length_ns(span);
	size_t rank = arrlenu(*slowest);
	while (rank && (*slowest)[rank - 1].length_ns < length_ns)
		rank--;
	if (rank >= limit)
		return;

	if (arrlenu(*slowest) == limit)
		free(arrpop(*slowest).tag);
	struct instance instance = { span->thread, span->origin_ns, length_ns, span->serial, copy_string(span->tag) };
	arrput(*slowest, instance);
	memmove(*slowest + rank + 1, *slowest + rank, (arrlenu(*slowest) - 1 - rank) * sizeof(instance));
	(*slowest)[rank] = instance;
}

void instances_free(ARRAY(struct instance) slowest)
{
	FOR_EACH(instance, slowest)
		free(instance->tag);
	arrfree(slowest);
}
