/* What the slow instances of a span did and what the typical ones did, summed in one call tree. */
#pragma once

#include "analysis/explain/explain.h"
#include "analysis/explain/outliers.h"
#include "base/array.h"

/* An account says what an amount is of: an activity at a node of the call tree, or one of these. */
enum {
	/* Time without a worker, by the name of the innermost async span. */
	ACCOUNT_IDLE = ACTIVITY_END,
	/* The self time of the spans inside, by their name. */
	ACCOUNT_CHILD,
	ACCOUNT_END,
	/* Not summed: a part of the lock wait at a node, and who is to blame for it. */
	ACCOUNT_HOLDER = ACCOUNT_END,
};

struct amount {
	struct amount_key {
		uint32_t account;
		/* A node or a name. */
		uint32_t item;
		struct sighting holder;
	} key;
	uint32_t count;
	double weight;
	/* The sum of the squared weights of what was sampled, which gives the variance. */
	double squares;
};

struct sum {
	double weight;
	double squares;
	double count;
};

struct balance {
	struct sum slow;
	struct sum typical;
};

struct slow_instance {
	uint64_t length_ns;
	ARRAY(struct amount) amounts;
};

struct contrast {
	const struct catalog *catalog;
	enum measure measure;
	struct call_tree *tree;
	/* For each account, an array by item. It may be shorter than the items are many. */
	ARRAY(struct balance) balances[ACCOUNT_END];
	uint64_t slow_count;
	uint64_t typical_count;
	/* The sums of their lengths. */
	double slow_ns;
	double typical_ns;
	uint64_t least_slow_ns;
	bool is_async;
	/* An array of all slow instances, or of every 2nd, 4th, ... if they hold too much. */
	ARRAY(struct slow_instance) kept;
	ARRAY(struct instance) slowest;
};

/* `query` selects all instances of the span. If `slow_serial` is not 0, that instance is the one slow one. */
struct error *contrast_collect(struct query *query, const struct outliers *outliers, uint64_t slow_serial,
                               struct contrast *out);
void contrast_deinit(struct contrast *contrast);

/* Per instance. */
double contrast_excess(const struct contrast *contrast, const struct balance *balance);

/* The sum over all items. */
struct balance contrast_total(const struct contrast *contrast, unsigned account);

void balance_add(struct balance *balance, const struct balance *other, double sign);
