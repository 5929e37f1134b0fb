/* Whether an instance is slow shows only at its end, so what happens in it waits in a ledger until then. */
#include "analysis/explain/contrast.h"

#include <string.h>

#include "analysis/holders.h"
#include "base/array.h"
#include "query/wait.h"

#define SLOWEST_LISTED 5

/* The most amounts in the slow instances that are kept one by one. */
#define KEPT_AMOUNT_LIMIT 1000000

/* A ledger's equal keys are merged when it has grown by this many, and to twice its size. */
#define MERGE_SLACK 1024

struct ledger {
	ARRAY(struct amount) amounts;
	size_t merged_length;
};

struct collector {
	struct contrast *contrast;
	const struct outliers *outliers;
	uint64_t slow_serial;
	const char *span_name;
	/* NULL for all time. */
	const struct profile *profile;
	struct holders *holders;
	/* A span's note is an index into these. The first is unused. */
	ARRAY(struct ledger) ledgers;
	ARRAY(uint32_t) unused_ledgers;
	size_t kept_amounts;
	uint64_t keep_every;
};

static int compare_keys(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(struct amount_key));
}

static void merge_amount(struct amount *into, const struct amount *amount)
{
	into->count += amount->count;
	into->weight += amount->weight;
	into->squares += amount->squares;
}

static void merge_ledger(struct ledger *ledger)
{
	ARRAY_SORT(ledger->amounts, compare_keys);
	size_t length = 0;
	FOR_EACH(amount, ledger->amounts) {
		if (length && !compare_keys(&ledger->amounts[length - 1], amount))
			merge_amount(&ledger->amounts[length - 1], amount);
		else
			ledger->amounts[length++] = *amount;
	}
	if (length)
		arrsetlen(ledger->amounts, length);
	ledger->merged_length = length;
}

static void enter(struct collector *collector, uint32_t note, struct amount amount)
{
	if (!note)
		return;
	struct ledger *ledger = &collector->ledgers[note];
	if (arrlen(ledger->amounts) && !compare_keys(&arrlast(ledger->amounts), &amount))
		merge_amount(&arrlast(ledger->amounts), &amount);
	else
		arrput(ledger->amounts, amount);
	if (arrlenu(ledger->amounts) > 2 * ledger->merged_length + MERGE_SLACK)
		merge_ledger(ledger);
}

static void take_slice(void *context, const struct slice *slice)
{
	struct collector *collector = context;
	struct contrast *contrast = collector->contrast;
	const struct span *span = slice->span ? slice->span : slice->async;
	if (!span || (contrast->measure == MEASURE_NANOSECONDS && collector->profile &&
	              !profile_covers(collector->profile, slice->activity)))
		return;

	double weight = (double)slice->weight;
	uint32_t node = call_tree_stack(contrast->tree, CALL_TREE_ROOT, slice->stack);
	struct amount amount = { .key = { .account = slice->activity, .item = node }, .weight = weight };
	if (!slice_is_exact(slice)) {
		amount.count = 1;
		amount.squares = weight * weight;
	}
	enter(collector, span->note, amount);
	if (slice->activity != ACTIVITY_LOCK)
		return;

	ARRAY(const struct holding) holdings = holders_blame(collector->holders, slice);
	FOR_EACH(holding, holdings) {
		struct sighting holder = { call_tree_stack(contrast->tree, CALL_TREE_ROOT, holding->stack),
			                   catalog_thread(contrast->catalog, holding->thread)->name,
			                   holding->activity };
		enter(collector, span->note,
		      (struct amount){ .key = { ACCOUNT_HOLDER, node, holder }, .weight = (double)holding->weight });
	}
}

static void take_idle(void *collector, struct span *span, uint64_t start_ns, uint64_t end_ns)
{
	enter(collector, span->note,
	      (struct amount){ .key = { .account = ACCOUNT_IDLE, .item = span->name },
	                       .weight = (double)(end_ns - start_ns) });
}

static void take_event(void *context, const struct event *event)
{
	holders_observe(((struct collector *)context)->holders, event);
}

static bool is_instance(const struct collector *collector, const struct span *span)
{
	return !span->parent && catalog_string(collector->contrast->catalog, span->name) == collector->span_name;
}

static void begin_span(void *context, struct span *span)
{
	struct collector *collector = context;
	if (!is_instance(collector, span)) {
		const struct span *outer = span->parent ? span->parent : span->async;
		span->note = outer ? outer->note : 0;
	} else if (!span->note && arrlen(collector->unused_ledgers)) {
		span->note = arrpop(collector->unused_ledgers);
	} else if (!span->note) {
		span->note = (uint32_t)arrlenu(collector->ledgers);
		arrput(collector->ledgers, (struct ledger){ 0 });
	}
}

static void post(struct contrast *contrast, ARRAY(const struct amount) amounts, bool slow)
{
	FOR_EACH(amount, amounts) {
		if (amount->key.account >= ACCOUNT_END)
			continue;
		ARRAY(struct balance) *balances = &contrast->balances[amount->key.account];
		while (arrlenu(*balances) <= amount->key.item)
			arrput(*balances, (struct balance){ 0 });
		struct sum *sum = slow ? &(*balances)[amount->key.item].slow : &(*balances)[amount->key.item].typical;
		sum->weight += amount->weight;
		sum->squares += amount->squares;
		sum->count += amount->count;
	}
}

static void keep_every_other(struct collector *collector)
{
	ARRAY(struct slow_instance) kept = collector->contrast->kept;
	size_t length = 0;
	for (size_t i = 0; i < arrlenu(kept); i++) {
		if (i % 2) {
			collector->kept_amounts -= arrlenu(kept[i].amounts) + 1;
			arrfree(kept[i].amounts);
		} else {
			kept[length++] = kept[i];
		}
	}
	arrsetlen(collector->contrast->kept, length);
	collector->keep_every *= 2;
}

static void count_slow(struct collector *collector, struct ledger *ledger, const struct span *span)
{
	struct contrast *contrast = collector->contrast;
	uint64_t length_ns = span_length_ns(span);
	post(contrast, ledger->amounts, true);
	contrast->slow_ns += (double)length_ns;
	contrast->least_slow_ns = MIN(contrast->least_slow_ns, length_ns);
	if (contrast->slow_count++ % collector->keep_every)
		return;

	merge_ledger(ledger);
	struct slow_instance instance = { .length_ns = length_ns };
	FOR_EACH(amount, ledger->amounts)
		arrput(instance.amounts, *amount);
	arrput(contrast->kept, instance);
	collector->kept_amounts += arrlenu(instance.amounts) + 1;
	if (collector->kept_amounts > KEPT_AMOUNT_LIMIT && arrlen(contrast->kept) > 1)
		keep_every_other(collector);
}

static void count_instance(struct collector *collector, struct ledger *ledger, const struct span *span)
{
	struct contrast *contrast = collector->contrast;
	const struct outliers *outliers = collector->outliers;
	uint64_t length_ns = span_length_ns(span);
	bool slow =
		collector->slow_serial ? span->serial == collector->slow_serial : length_ns >= outliers->threshold_ns;
	contrast->is_async |= (span->flags & SPAN_ASYNC) != 0;
	if (slow || !collector->slow_serial)
		instances_offer(&contrast->slowest, SLOWEST_LISTED, span);

	/* The quartiles may be those of buckets. */
	uint64_t slack_ns = length_ns / 256;
	if (slow) {
		count_slow(collector, ledger, span);
	} else if (length_ns + slack_ns >= outliers->lower_quartile_ns &&
	           length_ns - slack_ns <= outliers->upper_quartile_ns) {
		post(contrast, ledger->amounts, false);
		contrast->typical_count++;
		contrast->typical_ns += (double)length_ns;
	}
}

static void end_span(void *context, struct span *span)
{
	struct collector *collector = context;
	if (!is_instance(collector, span)) {
		enter(collector, span->note,
		      (struct amount){ .key = { .account = ACCOUNT_CHILD, .item = span->name },
		                       .count = !(span->flags & SPAN_CONTINUED),
		                       .weight = (double)(span->end_ns - span->start_ns - span->children_ns) });
		span->note = 0;
		return;
	}
	if (span->flags & SPAN_CONTINUES)
		return;

	struct ledger *ledger = &collector->ledgers[span->note];
	if (span_is_measured(span))
		count_instance(collector, ledger, span);
	ARRAY_CLEAR(ledger->amounts);
	ledger->merged_length = 0;
	arrput(collector->unused_ledgers, span->note);
	span->note = 0;
}

struct error *contrast_collect(struct query *query, const struct outliers *outliers, uint64_t slow_serial,
                               struct contrast *out)
{
	const struct catalog *catalog = query_catalog(query);
	const struct profile *profile = query_selection(query)->profile ? query_profile(query) : NULL;
	*out = (struct contrast){ .catalog = catalog,
		                  .measure = profile ? profile->measure : MEASURE_NANOSECONDS,
		                  .tree = call_tree_create(catalog),
		                  .least_slow_ns = UINT64_MAX };
	AUTO(holders_free) struct holders *holders = holders_create(catalog);
	struct collector collector = { .contrast = out,
		                       .outliers = outliers,
		                       .slow_serial = slow_serial,
		                       .span_name = outliers->span,
		                       .profile = profile,
		                       .holders = holders,
		                       .keep_every = 1 };
	arrput(collector.ledgers, (struct ledger){ 0 });

	bool is_time = out->measure == MEASURE_NANOSECONDS;
	struct visitor visitor = { .context = &collector,
		                   .slice = is_time ? NULL : take_slice,
		                   .time = is_time ? take_slice : NULL,
		                   .event = query_session(query)->features & FEATURE_OFF_CPU ? take_event : NULL,
		                   .span_begin = begin_span,
		                   .span_end = end_span,
		                   .async_begin = begin_span,
		                   .async_end = end_span,
		                   .async_idle = !profile || profile->kind == PROFILE_WALL ? take_idle : NULL };
	struct error *error = query_run(query, &visitor);
	FOR_EACH(ledger, collector.ledgers)
		arrfree(ledger->amounts);
	arrfree(collector.ledgers);
	arrfree(collector.unused_ledgers);
	call_tree_finish(out->tree);
	return error;
}

void contrast_deinit(struct contrast *contrast)
{
	call_tree_free(contrast->tree);
	for (unsigned account = 0; account < ACCOUNT_END; account++)
		arrfree(contrast->balances[account]);
	FOR_EACH(instance, contrast->kept)
		arrfree(instance->amounts);
	arrfree(contrast->kept);
	instances_free(contrast->slowest);
}

double contrast_excess(const struct contrast *contrast, const struct balance *balance)
{
	return balance->slow.weight / (double)contrast->slow_count -
	       balance->typical.weight / (double)contrast->typical_count;
}

static void sum_add(struct sum *sum, const struct sum *other, double sign)
{
	sum->weight += sign * other->weight;
	sum->squares += sign * other->squares;
	sum->count += sign * other->count;
}

void balance_add(struct balance *balance, const struct balance *other, double sign)
{
	sum_add(&balance->slow, &other->slow, sign);
	sum_add(&balance->typical, &other->typical, sign);
}

struct balance contrast_total(const struct contrast *contrast, unsigned account)
{
	struct balance total = { 0 };
	FOR_EACH(balance, contrast->balances[account])
		balance_add(&total, balance, 1);
	return total;
}
