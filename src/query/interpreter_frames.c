#include "query/interpreter_frames.h"

#include <string.h>

#include "base/memory.h"
#include "query/frame_folding.h"
#include "query/runtime_code.h"
#include "recording/reader.h"

struct examined_function {
	bool is_known;
	/* Processes and threads begin in such functions. */
	bool may_be_entry_point;
	struct runtime_code code;
};

struct interpreter_rule {
	const struct catalog *catalog;
	/* Indexed by function id. */
	struct examined_function *functions;
};

static const struct examined_function *examine(struct interpreter_rule *rule, function_id id)
{
	struct examined_function *known = &rule->functions[id];
	if (known->is_known)
		return known;
	const struct catalog *catalog = rule->catalog;
	const struct function *function = catalog_function(catalog, id);
	known->is_known = true;
	known->code = runtime_code_of(catalog, function);
	known->may_be_entry_point =
		!function_language(catalog, id) &&
		(strcmp(catalog_string(catalog, function->details.short_name), "_start") == 0 ||
	         is_c_library(catalog_string(catalog, catalog_module(catalog, function->module)->path)));
	return known;
}

static bool folds(void *context, const struct frame_in_stack *frame)
{
	struct interpreter_rule *rule = context;
	if (!frame->languages)
		return false;
	const struct examined_function *function = examine(rule, frame->function);
	if (function->may_be_entry_point && !frame->has_shown_caller)
		return true;
	struct runtime_code code = function->code;
	unsigned language = LANGUAGE_BIT(code.language);
	if (code.role == RUNTIME_UNRELATED || !(frame->languages & language))
		return false;
	/* Outside the language's outermost frame, a runtime only starts up or runs its event loop. */
	if (code.role == RUNTIME_INTERPRETER || (code.is_in_own_file && !(frame->caller_languages & language)))
		return true;
	if (code.role != RUNTIME_UNDECIDED)
		return false;
	return function_language(rule->catalog, frame->caller) == code.language ||
	       (frame->is_caller_folded && !examine(rule, frame->caller)->may_be_entry_point);
}

void fold_interpreter_frames(struct recording *recording)
{
	struct catalog *catalog = recording_catalog(recording);
	if (!catalog_languages(catalog))
		return;
	AUTO_FREE struct examined_function *functions =
		NEW_ARRAY(struct examined_function, catalog_count(catalog, TABLE_FUNCTIONS));
	struct interpreter_rule rule = { catalog, functions };
	AUTO_FREE stack_id *folded = fold_stacks(catalog, (struct folding_rule){ &rule, folds });
	recording_replace_stacks(recording, folded);
}
