#include "query/frame_folding.h"

#include "base/memory.h"

/* Marks the generation of a location that has lost some of its inlined frames. The other bits are its frame's id. */
#define GENERATION_OF_FOLDED (UINT32_C(3) << 30)

struct folded_stack {
	stack_id stack;
	bool is_known;
	bool is_leaf_folded;
};

struct folding {
	struct catalog *catalog;
	struct folding_rule rule;
	stack_id stack_count;
	/* Indexed by stack id: the set of languages that have frames in the stack. */
	uint8_t *languages;
	/*
	 * Stacks share their callers, but how those are folded depends on the languages of the whole stack. So each set
	 * of languages that occurs has its own results, which are indexed by stack id.
	 */
	struct folded_stack *results[LANGUAGE_BIT(LANGUAGE_END)];
	/* Working space for reversing chains that are linked from the leaf to the root. */
	ARRAY(stack_id) pending_stacks;
	ARRAY(frame_id) pending_frames;
};

static const struct location *leaf_of(const struct catalog *catalog, stack_id stack)
{
	return catalog_location(catalog, catalog_stack(catalog, stack)->location);
}

static void find_languages(struct folding *folding)
{
	const struct catalog *catalog = folding->catalog;
	for (stack_id id = 1; id < folding->stack_count; id++) {
		enum language language = module_frame_language(catalog_module(catalog, leaf_of(catalog, id)->module));
		folding->languages[id] = folding->languages[catalog_stack(catalog, id)->caller];
		if (language)
			folding->languages[id] |= LANGUAGE_BIT(language);
	}
}

/* Returns what is left of a location's chain of inlined frames, or 0. `*at` advances to the innermost of them. */
static frame_id fold_frames(struct folding *folding, frame_id innermost, struct frame_in_stack *at)
{
	struct catalog *catalog = folding->catalog;
	for (frame_id id = innermost; id; id = catalog_frame(catalog, id)->inlined_into)
		arrput(folding->pending_frames, id);
	frame_id kept = 0;
	while (arrlen(folding->pending_frames)) {
		frame_id id = arrpop(folding->pending_frames);
		struct frame frame = *catalog_frame(catalog, id);
		at->function = frame.function;
		at->is_caller_folded = folding->rule.folds(folding->rule.context, at);
		at->caller = frame.function;
		if (at->is_caller_folded)
			continue;
		at->has_shown_caller = true;
		bool is_unchanged = frame.inlined_into == kept;
		frame.inlined_into = kept;
		kept = is_unchanged ? id : catalog_add_frame(catalog, frame);
	}
	return kept;
}

static location_id location_with_frame(struct catalog *catalog, location_id id, frame_id frame)
{
	struct location location = *catalog_location(catalog, id);
	if (location.frame == frame)
		return id;
	location.frame = frame;
	location.generation = GENERATION_OF_FOLDED | frame;
	location_id added = catalog_add_location(catalog, location);
	/* A forged recording may already have this generation. */
	return catalog_location(catalog, added)->frame == frame ? added : id;
}

static struct folded_stack fold_leaf(struct folding *folding, stack_id id, struct folded_stack callers,
                                     unsigned languages)
{
	struct catalog *catalog = folding->catalog;
	struct stack stack = *catalog_stack(catalog, id);
	struct frame_in_stack at = { .languages = languages,
		                     .caller_languages = folding->languages[stack.caller],
		                     .caller = catalog_frame(catalog, leaf_of(catalog, stack.caller)->frame)->function,
		                     .is_caller_folded = callers.is_leaf_folded,
		                     .has_shown_caller = callers.stack != 0 };
	frame_id kept = fold_frames(folding, leaf_of(catalog, id)->frame, &at);
	struct folded_stack result = { callers.stack, true, at.is_caller_folded };
	if (!kept)
		return result;
	location_id location = location_with_frame(catalog, stack.location, kept);
	bool is_unchanged = callers.stack == stack.caller && location == stack.location;
	result.stack = is_unchanged ? id : catalog_add_stack(catalog, callers.stack, location);
	return result;
}

static stack_id fold_stack(struct folding *folding, stack_id leaf)
{
	unsigned languages = folding->languages[leaf];
	struct folded_stack *results = folding->results[languages];
	if (!results) {
		results = folding->results[languages] = NEW_ARRAY(struct folded_stack, folding->stack_count);
		results[0].is_known = true;
		results[STACK_TRUNCATED] = (struct folded_stack){ .stack = STACK_TRUNCATED, .is_known = true };
	}
	for (stack_id id = leaf; !results[id].is_known; id = catalog_stack(folding->catalog, id)->caller)
		arrput(folding->pending_stacks, id);
	while (arrlen(folding->pending_stacks)) {
		stack_id id = arrpop(folding->pending_stacks);
		results[id] = fold_leaf(folding, id, results[catalog_stack(folding->catalog, id)->caller], languages);
	}
	return results[leaf].stack ?: leaf;
}

stack_id *fold_stacks(struct catalog *catalog, struct folding_rule rule)
{
	stack_id count = catalog_count(catalog, TABLE_STACKS);
	AUTO_FREE uint8_t *languages = NEW_ARRAY(uint8_t, count);
	struct folding folding = { .catalog = catalog, .rule = rule, .stack_count = count, .languages = languages };
	find_languages(&folding);

	stack_id *folded = NEW_ARRAY(stack_id, count);
	for (stack_id id = 1; id < count; id++)
		folded[id] = fold_stack(&folding, id);

	for (size_t i = 0; i < COUNT_OF(folding.results); i++)
		free(folding.results[i]);
	arrfree(folding.pending_stacks);
	arrfree(folding.pending_frames);
	return folded;
}
