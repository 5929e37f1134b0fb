/*
 * Remembers the unwind rules of recently seen addresses, and limits the time that is spent on inferring new ones. It
 * belongs to one thread. A rule that it returns is valid until the next look-up or addition.
 */
#pragma once

#include "unwind/inference.h"

struct rule_cache;

struct rule_cache *rule_cache_create(void);
void rule_cache_free(struct rule_cache *cache);

/* These two add to the budget for inference. The times need not be in order. */
void rule_cache_start_stack(struct rule_cache *cache);
void rule_cache_advance_time(struct rule_cache *cache, uint64_t time_ns);

/* What jit_step.c has learned about one region of JIT code. */
struct jit_statistics {
	uint64_t region_start;
	/* Rises when an inferred rule agrees with the frame pointer, and falls when one does not. */
	int agreement;
	unsigned unchecked_steps;
};

/* The statistics start at 0, and may be reset to that by any later call. */
struct jit_statistics *rule_cache_jit_statistics(struct rule_cache *cache, uint64_t region_start);

enum rule_source {
	/* unwind_table_find_rule() */
	RULE_SOURCE_TABLE,
	/* unwind_table_infer_rule() */
	RULE_SOURCE_INSTRUCTIONS,
	/* The instructions of JIT code: see jit_step.c. */
	RULE_SOURCE_JIT,
};

struct rule_key {
	/* An ELF address, or for JIT code an address in the target. */
	uint64_t address;
	/* The serial number of the unwind table, or of the copy of the JIT code. */
	uint32_t serial;
	/* An enum rule_source. */
	uint8_t source;
	bool is_return_address;
};

/* Returns NULL if the rule is not cached. */
const struct rule *rule_cache_find(struct rule_cache *cache, struct rule_key key);

/* The session in which to find the rule for a key that is missing. Pass that rule to rule_cache_add() next. */
struct inference_session *rule_cache_session(struct rule_cache *cache, struct rule_key key);

/* Takes over the rule. A later look-up does not find it if the session was cut short. */
const struct rule *rule_cache_add(struct rule_cache *cache, struct rule_key key, struct rule rule);
