/*
 * No fixed percentile tells slow from typical: one request in a thousand may be slow, or one in five. So the tail
 * starts as the longest 1% of the instances. It is widened to take in any group that lies clearly apart from the rest,
 * and then narrowed to the instances that are much longer than the median.
 *
 * A mean over that tail would mix a few long stalls with many instances that are merely a little slow, and describe
 * neither. So if a part of the tail lies far apart from its rest, only that part is slow.
 */
#include "analysis/explain/slow_group.h"

#include <math.h>

#include "base/clock.h"

/*
 * An instance in the tail is at least twice as long as the median. For long spans, such as frames, 20% longer is enough
 * if the difference is also a few milliseconds.
 */
#define SLOW_RATIO 2.0
#define LONG_SLOW_RATIO 1.2
#define LONG_SLOW_EXCESS_NS (4.0 * NS_PER_MS)

/*
 * It is also this many times further above the median than the lower quartile is below it. Lengths that are spread
 * evenly never reach that far.
 */
#define SPREADS_ABOVE_MEDIAN 3

/*
 * A group of instances lies apart if its shortest is GAP_RATIO times as long as the next shorter instance, or if
 * splitting the group off explains this share of the variance of all lengths.
 */
#define GAP_RATIO 2.0
#define SPLIT_VARIANCE_SHARE 0.8

/*
 * Within the tail, a gap is a ratio of excesses over the median (see gap_below()). The group above a gap of FAR_GAP is
 * always the slow one. So is the group above the tail's widest gap, if that gap reaches WIDE_GAP, or if it reaches
 * GAP_RATIO and the group has most of the tail's cost.
 */
#define FAR_GAP 10.0
#define WIDE_GAP 4.0

/* The tail is widened from 1% to a gap of at least CLEAR_GAP, if one lies within WIDENED_PERCENT of the instances. */
#define CLEAR_GAP 1.4
#define WIDENED_PERCENT 3

/*
 * Splits the lengths into the two groups that explain the most variance (Otsu's method). Returns the index of the
 * shortest length in the upper group, or the number of lengths if no split explains enough.
 */
static ptrdiff_t best_split(ARRAY(const struct value_count) lengths)
{
	double count = 0, sum = 0, variance = 0;
	FOR_EACH(length, lengths) {
		count += (double)length->count;
		sum += (double)length->count * (double)length->value;
	}
	FOR_EACH(length, lengths) {
		double deviation = (double)length->value - sum / count;
		variance += (double)length->count * deviation * deviation;
	}

	ptrdiff_t split = arrlen(lengths);
	double best = SPLIT_VARIANCE_SHARE * variance, upper_count = 0, upper_sum = 0;
	for (ptrdiff_t i = arrlen(lengths) - 1; i > 0; i--) {
		upper_count += (double)lengths[i].count;
		upper_sum += (double)lengths[i].count * (double)lengths[i].value;
		double distance = upper_sum / upper_count - (sum - upper_sum) / (count - upper_count);
		double explained = upper_count * (count - upper_count) / count * distance * distance;
		if (explained > best) {
			best = explained;
			split = i;
		}
	}
	return split;
}

/* The index of the shortest length among that many percent of the instances, from the longest. */
static ptrdiff_t top_percent(ARRAY(const struct value_count) lengths, uint64_t percent)
{
	uint64_t wanted = (length_group_from(lengths, 0, 0).count * percent - 1) / 100 + 1;
	ptrdiff_t index = arrlen(lengths);
	for (uint64_t count = 0; count < wanted;)
		count += lengths[--index].count;
	return index;
}

/* How many times further above the median a length is than the next shorter one. */
static double gap_below(ARRAY(const struct value_count) lengths, ptrdiff_t index, double median)
{
	if (!index)
		return INFINITY;
	return ((double)lengths[index].value - median) / fmax((double)lengths[index - 1].value - median, 1);
}

/*
 * The longest 1% may end in the middle of instances that are equally slow. Returns the index at which the tail should
 * start instead: at the widest gap a little further down, if there is a clear one and no wider gap at the 1% itself.
 */
static ptrdiff_t top_percent_to_gap(ARRAY(const struct value_count) lengths, double median, double least)
{
	ptrdiff_t start = top_percent(lengths, 1);
	double widest = fmax(gap_below(lengths, start, median), CLEAR_GAP);
	for (ptrdiff_t i = start - 1, last = MAX(top_percent(lengths, WIDENED_PERCENT), 1); i >= last; i--) {
		if ((double)lengths[i].value >= least && gap_below(lengths, i, median) > widest) {
			widest = gap_below(lengths, i, median);
			start = i;
		}
	}
	return start;
}

/* The index of the tail's shortest length, or the number of lengths if there is no tail. */
static ptrdiff_t find_tail(ARRAY(const struct value_count) lengths, double median, double lower_quartile,
                           ptrdiff_t split)
{
	if (median <= 0)
		return lengths->value == 0;
	double least = fmin(SLOW_RATIO * median, fmax(LONG_SLOW_RATIO * median, median + LONG_SLOW_EXCESS_NS));
	least = fmax(least, median + 1 + SPREADS_ABOVE_MEDIAN * (median - lower_quartile));
	ptrdiff_t wanted = MIN(top_percent_to_gap(lengths, median, least), split), index = 1;
	for (; index < arrlen(lengths); index++) {
		double value = (double)lengths[index].value;
		if (value >= least && (index >= wanted || value >= GAP_RATIO * (double)lengths[index - 1].value))
			break;
	}
	return index;
}

struct length_group length_group_from(ARRAY(const struct value_count) lengths, uint64_t threshold_ns,
                                      uint64_t median_ns)
{
	struct length_group group = { .shortest_ns = UINT64_MAX };
	for (ptrdiff_t i = arrlen(lengths) - 1; i >= 0 && lengths[i].value >= threshold_ns; i--) {
		group.shortest_ns = lengths[i].value;
		group.count += lengths[i].count;
		group.cost_ns += (double)lengths[i].count * ((double)lengths[i].value - (double)median_ns);
	}
	return group;
}

/* Whether the mean excess of a group is WIDE_GAP times that of the rest of the tail. */
static bool exceeds_rest(struct length_group group, struct length_group tail)
{
	return group.cost_ns / (double)group.count >=
	       WIDE_GAP * (tail.cost_ns - group.cost_ns) / (double)(tail.count - group.count);
}

static struct length_group narrow_tail(ARRAY(const struct value_count) lengths, ptrdiff_t start, ptrdiff_t split,
                                       struct length_group tail, uint64_t median_ns)
{
	double median = (double)median_ns;
	ptrdiff_t widest = start;
	for (ptrdiff_t i = arrlen(lengths) - 1; i > start; i--) {
		if (gap_below(lengths, i, median) >= FAR_GAP)
			return length_group_from(lengths, lengths[i].value, median_ns);
		if (gap_below(lengths, i, median) > gap_below(lengths, widest, median))
			widest = i;
	}
	struct length_group group = length_group_from(lengths, lengths[widest].value, median_ns);
	double gap = gap_below(lengths, widest, median);
	if (gap >= WIDE_GAP || (gap >= GAP_RATIO && group.cost_ns >= tail.cost_ns / 2))
		return group;

	/* Instances that a stall delayed only in part can fill the gap below it. The variance still shows the group. */
	if (split <= start || split == arrlen(lengths))
		return tail;
	group = length_group_from(lengths, lengths[split].value, median_ns);
	return exceeds_rest(group, tail) ? group : tail;
}

struct slow_groups slow_groups_find(ARRAY(const struct value_count) lengths, uint64_t median_ns,
                                    uint64_t lower_quartile_ns)
{
	struct length_group none = { .shortest_ns = UINT64_MAX };
	if (!arrlen(lengths))
		return (struct slow_groups){ none, none };
	ptrdiff_t split = best_split(lengths);
	ptrdiff_t start = find_tail(lengths, (double)median_ns, (double)lower_quartile_ns, split);
	if (start >= arrlen(lengths))
		return (struct slow_groups){ none, none };
	struct length_group tail = length_group_from(lengths, lengths[start].value, median_ns);
	return (struct slow_groups){ tail, narrow_tail(lengths, start, split, tail, median_ns) };
}
