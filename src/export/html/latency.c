#include "export/html/latency.h"

#include <math.h>

#include "base/map.h"
#include "export/stacks.h"
#include "recording/reader.h"

#define BIN_COUNT 44
#define LEAST_BIN_RATIO 1.01

ARRAY(struct latency_bin) latency_bins_for(const struct span_row *row)
{
	uint64_t minimum_ns = row->lengths.count ? row->lengths.minimum : row->lower_bounds[0];
	double least = (double)MAX(minimum_ns, 1);
	double anchor = (double)MAX(row->p95_ns, 1);
	double ratio = MAX(pow((double)row->max_ns / least, 1.0 / BIN_COUNT), LEAST_BIN_RATIO);
	ARRAY(struct latency_bin) bins = NULL;
	for (int step = (int)floor(log(least / anchor) / log(ratio));; step++) {
		double start = step ? anchor * pow(ratio, step) : anchor;
		struct latency_bin bin = { .start_ns = start < 0x1p64 ? (uint64_t)start : UINT64_MAX };
		if (!bins)
			bin.start_ns = MIN(bin.start_ns, minimum_ns);
		if (!bins || bin.start_ns > arrlast(bins).start_ns)
			arrput(bins, bin);
		if (bin.start_ns > row->max_ns || bin.start_ns == UINT64_MAX)
			return bins;
	}
}

void latency_bins_free(ARRAY(struct latency_bin) bins)
{
	FOR_EACH(bin, bins)
		map_free(bin->weights);
	arrfree(bins);
}

/*
 * The bin of a span instance is known only when the instance ends. Until then its weights are collected in a slot,
 * whose index is stored in the span's `note`.
 */
struct bin_filler {
	const struct latency_pass *pass;
	struct catalog *catalog;
	/* Slot 0 stays empty, because a `note` of 0 means that the span has no slot. */
	ARRAY(MAP(struct node_weight)) slots;
	ARRAY(uint32_t) free_slots;
};

static void add_weight(MAP(struct node_weight) *weights, uint32_t key, uint64_t weight)
{
	map_find_or_add(*weights, key)->value += weight;
}

static void add_to_spans(struct bin_filler *filler, struct span *innermost, uint32_t key, uint64_t weight)
{
	for (struct span *span = innermost; span; span = span->parent) {
		if (!filler->pass->bins[span->name] || span->flags & SPAN_RECURSIVE)
			continue;
		if (!span->note && arrlen(filler->free_slots))
			span->note = arrpop(filler->free_slots);
		if (!span->note) {
			span->note = (uint32_t)arrlenu(filler->slots);
			arrput(filler->slots, NULL);
		}
		add_weight(&filler->slots[span->note], key, weight);
	}
}

static void add_slice(void *context, const struct profile_slice *slice)
{
	struct bin_filler *filler = context;
	uint32_t key = filler->pass->keys[slice_node(filler->pass->tree, filler->catalog, CALL_TREE_ROOT, slice)];
	add_to_spans(filler, slice->span, key, slice->weight);
	add_to_spans(filler, slice->async, key, slice->weight);
}

static void end_span(void *context, struct span *span)
{
	struct bin_filler *filler = context;
	ARRAY(struct latency_bin) bins = filler->pass->bins[span->name];
	if (!bins || span->flags & SPAN_CONTINUES)
		return;
	MAP(struct node_weight) weights = filler->slots[span->note];
	uint64_t length_ns = span_selected_length_ns(span);
	if (span_is_measured(span) ||
	    (span_is_lower_bound(span) && length_ns >= filler->pass->least_bounds_ns[span->name])) {
		struct latency_bin *bin = bins;
		while (bin + 2 < bins + arrlen(bins) && bin[1].start_ns <= length_ns)
			bin++;
		bin->count++;
		FOR_EACH(weight, weights)
			add_weight(&bin->weights, weight->key, weight->value);
	}
	if (span->note) {
		map_free(filler->slots[span->note]);
		arrput(filler->free_slots, span->note);
		span->note = 0;
	}
}

struct error *latency_fill(const struct latency_pass *pass)
{
	struct bin_filler filler = { .pass = pass, .catalog = recording_catalog(query_recording(pass->query)) };
	arrput(filler.slots, NULL);
	struct visitor visitor = { &filler, .slice = add_slice, .span_end = end_span, .async_end = end_span };
	struct error *error = query_run(pass->query, &visitor);
	FOR_EACH(slot, filler.slots)
		map_free(*slot);
	arrfree(filler.slots);
	arrfree(filler.free_slots);
	return error;
}
