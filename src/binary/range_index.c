#include "binary/range_index.h"

#include "base/array.h"

void ranges_add(ARRAY(struct range) *ranges, uint64_t start, uint64_t end, uint32_t value)
{
	if (start < end)
		arrput(*ranges, ((struct range){ .start = start, .end = end, .value = value }));
}

static int compare_outer_first(const void *left_range, const void *right_range)
{
	const struct range *left = left_range, *right = right_range;
	if (left->start != right->start)
		return COMPARE(left->start, right->start);
	return left->end != right->end ? COMPARE(right->end, left->end) : COMPARE(left->value, right->value);
}

/* The first range that ends after `address`, among `range` and the ranges that enclose it. NULL if none does. */
static const struct range *innermost_reaching(const struct range *range, uint64_t address)
{
	while (range && range->end <= address)
		range = range->enclosing ? range - range->enclosing : NULL;
	return range;
}

void ranges_sort(ARRAY(struct range) ranges)
{
	ARRAY_SORT(ranges, compare_outer_first);
	for (size_t i = 1; i < arrlenu(ranges); i++) {
		const struct range *outer = innermost_reaching(&ranges[i - 1], ranges[i].start);
		ranges[i].enclosing = outer ? &ranges[i] - outer : 0;
	}
}

const struct range *ranges_find_before(ARRAY(const struct range) ranges, uint64_t address)
{
	size_t low = 0, high = arrlenu(ranges);
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ranges[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &ranges[low - 1] : NULL;
}

const struct range *ranges_find(ARRAY(const struct range) ranges, uint64_t address)
{
	return innermost_reaching(ranges_find_before(ranges, address), address);
}
