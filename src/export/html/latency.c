#include "export/html/latency.h"

#include <math.h>

#include "base/map.h"
#include "export/stacks.h"
#include "recording/reader.h"

#define BIN_COUNT 44
#define LEAST_BIN_RATIO 1.01

ARRAY(struct latency_bin) latency_bins_for(const struct span_row *row)
{
	double least = (double)MAX(row->lengths.minimum, 1);
	double anchor = (double)MAX(row->p95_ns, 1);
	double ratio = MAX(pow((double)row->lengths.maximum / least, 1.0 / BIN_COUNT), LEAST_BIN_RATIO);
	ARRAY(struct latency_bin) bins = NULL;
	for (int step = (int)floor(log(least / anchor) / log(ratio));; step++) {
		double start = step ? anchor * pow(ratio, step) : anchor;
		struct latency_bin bin = { .start_ns = start < 0x1p64 ? (uint64_t)start : UINT64_MAX };
		if (!bins)
			bin.start_ns = MIN(bin.start_ns, row->lengths.minimum);
		if (!bins || bin.start_ns > arrlast(bins).start_ns)
			arrput(bins, bin);
		if (bin.start_ns > row->lengths.maximum || bin.start_ns == UINT64_MAX)
			return bins;
	}
}

void latency_bins_free(ARRAY(struct latency_bin) bins)
{
	FOR_EACH(bin, bins)
		map_free(bin->weights);
	arrfree(bins);
}

/* An instance's bin is known only at its end, so until then its weights wait in the slot that its note names. */
struct filling {
	const struct latency_pass *pass;
	struct catalog *catalog;
	/* Arrays. Slot 0 is not used. */
	struct node_weight **slots;
	ARRAY(uint32_t) free_slots;
};

static void add_weight(MAP(struct node_weight) *weights, uint32_t key, uint64_t weight)
{
	uint64_t sum = map_get(*weights, key) + weight;
	map_put(*weights, key, sum);
}

static void add_to_spans(struct filling *filling, struct span *innermost, uint32_t key, uint64_t weight)
{
	for (struct span *span = innermost; span; span = span->parent) {
		if (!filling->pass->bins[span->name] || span->flags & SPAN_RECURSIVE)
			continue;
		if (!span->note && arrlen(filling->free_slots))
			span->note = arrpop(filling->free_slots);
		if (!span->note) {
			span->note = (uint32_t)arrlenu(filling->slots);
			arrput(filling->slots, NULL);
		}
		add_weight(&filling->slots[span->note], key, weight);
	}
}

static void add_slice(void *context, const struct slice *slice)
{
	struct filling *filling = context;
	uint32_t key = filling->pass->keys[slice_node(filling->pass->tree, filling->catalog, CALL_TREE_ROOT, slice)];
	add_to_spans(filling, slice->span, key, slice->weight);
	add_to_spans(filling, slice->async, key, slice->weight);
}

static void end_span(void *context, struct span *span)
{
	struct filling *filling = context;
	ARRAY(struct latency_bin) bins = filling->pass->bins[span->name];
	if (!bins || span->flags & SPAN_CONTINUES)
		return;
	ARRAY(struct node_weight) weights = filling->slots[span->note];
	if (span_is_measured(span)) {
		struct latency_bin *bin = bins;
		while (bin + 2 < bins + arrlen(bins) && bin[1].start_ns <= span_length_ns(span))
			bin++;
		bin->count++;
		for (size_t i = 0; i < arrlenu(weights); i++)
			add_weight(&bin->weights, weights[i].key, weights[i].value);
	}
	if (span->note) {
		map_free(filling->slots[span->note]);
		arrput(filling->free_slots, span->note);
		span->note = 0;
	}
}

struct error *latency_fill(const struct latency_pass *pass)
{
	struct filling filling = { .pass = pass, .catalog = recording_catalog(query_recording(pass->query)) };
	arrput(filling.slots, NULL);
	struct visitor visitor = { &filling, .slice = add_slice, .span_end = end_span, .async_end = end_span };
	struct error *error = query_run(pass->query, &visitor);
	FOR_EACH(slot, filling.slots)
		map_free(*slot);
	arrfree(filling.slots);
	arrfree(filling.free_slots);
	return error;
}
