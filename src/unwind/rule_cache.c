#include "unwind/rule_cache.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
	SET_BITS = 14,
	JIT_REGION_COUNT = 256,
	/*
	 * The budget grows with each stack and with time, up to a limit. A step takes up to 0.5 microseconds, so even
	 * code that is made to defeat the cache costs on average only 32 microseconds for each stack plus a fifth of
	 * the time, and 0.3 s in a burst.
	 */
	STEPS_PER_STACK = 64,
	NS_PER_STEP = 2500,
	SAVED_STEP_LIMIT = 1 << 19,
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
	struct inference_session session;
	/* The latest time that has added to the budget. */
	uint64_t time_ns;
	struct jit_statistics jit_statistics[JIT_REGION_COUNT];
};

struct rule_cache *rule_cache_create(void)
{
	struct rule_cache *cache = NEW(struct rule_cache);
	cache->session.steps = SAVED_STEP_LIMIT;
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

static void add_steps(struct rule_cache *cache, uint64_t steps)
{
	cache->session.steps = MIN(cache->session.steps + (int64_t)MIN(steps, SAVED_STEP_LIMIT), SAVED_STEP_LIMIT);
}

void rule_cache_start_stack(struct rule_cache *cache)
{
	add_steps(cache, STEPS_PER_STACK);
}

void rule_cache_advance_time(struct rule_cache *cache, uint64_t time_ns)
{
	if (time_ns < cache->time_ns + NS_PER_STEP)
		return;
	add_steps(cache, (time_ns - cache->time_ns) / NS_PER_STEP);
	cache->time_ns = time_ns;
}

struct jit_statistics *rule_cache_jit_statistics(struct rule_cache *cache, uint64_t region_start)
{
	struct jit_statistics *statistics =
		&cache->jit_statistics[(region_start * UINT64_C(0x9e3779b97f4a7c15) >> 32) % JIT_REGION_COUNT];
	if (statistics->region_start != region_start)
		*statistics = (struct jit_statistics){ .region_start = region_start };
	return statistics;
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

struct inference_session *rule_cache_session(struct rule_cache *cache, struct rule_key key)
{
	cache->session.code_id = (uint64_t)key.source << 32 | key.serial;
	cache->session.address = key.address;
	cache->session.is_cut_short = false;
	cache->session.may_search = cache->session.steps > 0;
	return &cache->session;
}

const struct rule *rule_cache_add(struct rule_cache *cache, struct rule_key key, struct rule rule)
{
	if (cache->session.is_cut_short) {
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
