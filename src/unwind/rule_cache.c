#include "unwind/rule_cache.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
	SET_BITS = 14,
	/*
	 * Each stack adds this many steps to the budget, up to a limit. A step takes about 100 ns, so even code that is
	 * made to defeat the cache costs on average 50 microseconds for each stack, and 0.1 s in a burst.
	 */
	STEPS_PER_STACK = 512,
	SAVED_STEP_LIMIT = 1 << 20,
};

struct cached_rule {
	struct rule_key key;
	struct rule rule;
};

/* The more recently used rule comes first. */
struct cache_set {
	struct cached_rule ways[2];
};

struct rule_cache {
	struct cache_set sets[1 << SET_BITS];
	/* The latest rule that was added but may not be found again. */
	struct rule uncached;
	struct inference_budget budget;
};

struct rule_cache *rule_cache_create(void)
{
	struct rule_cache *cache = NEW(struct rule_cache);
	cache->budget.steps = SAVED_STEP_LIMIT;
	return cache;
}

void rule_cache_free(struct rule_cache *cache)
{
	for (size_t set = 0; set < COUNT_OF(cache->sets); set++) {
		rule_release(&cache->sets[set].ways[0].rule);
		rule_release(&cache->sets[set].ways[1].rule);
	}
	rule_release(&cache->uncached);
	free(cache);
}

void rule_cache_start_stack(struct rule_cache *cache)
{
	cache->budget.steps = MIN(cache->budget.steps + STEPS_PER_STACK, SAVED_STEP_LIMIT);
}

static struct cached_rule *ways_of(struct rule_cache *cache, struct rule_key key)
{
	uint64_t hash = (key.address + ((uint64_t)key.serial << 32) + ((uint64_t)key.source << 28)) *
	                UINT64_C(0x9e3779b97f4a7c15);
	return cache->sets[hash >> (64 - SET_BITS)].ways;
}

static bool has_key(const struct cached_rule *way, struct rule_key key)
{
	return way->key.address == key.address && way->key.serial == key.serial && way->key.source == key.source &&
	       way->key.is_return_address == key.is_return_address;
}

const struct rule *rule_cache_find(struct rule_cache *cache, struct rule_key key)
{
	struct cached_rule *ways = ways_of(cache, key);
	if (has_key(&ways[0], key))
		return &ways[0].rule;
	if (!has_key(&ways[1], key))
		return NULL;
	struct cached_rule found = ways[1];
	ways[1] = ways[0];
	ways[0] = found;
	return &ways[0].rule;
}

struct inference_budget *rule_cache_budget(struct rule_cache *cache)
{
	cache->budget.was_exceeded = false;
	return &cache->budget;
}

const struct rule *rule_cache_add(struct rule_cache *cache, struct rule_key key, struct rule rule, bool is_provisional)
{
	if (is_provisional || cache->budget.was_exceeded) {
		rule_release(&cache->uncached);
		cache->uncached = rule;
		return &cache->uncached;
	}
	struct cached_rule *ways = ways_of(cache, key);
	rule_release(&ways[1].rule);
	ways[1] = ways[0];
	ways[0] = (struct cached_rule){ key, rule };
	return &ways[0].rule;
}
