#include "runtime/v8/v8.h"

#include "runtime/v8/merge.h"
#include "runtime/v8/step.h"

static bool recognizes(__attribute__((unused)) const struct binary *binary, const struct exports *exports)
{
	return v8_is_in_exports(exports);
}

static void close_state(void *context)
{
	struct v8_state *state = context;
	v8_known_functions_deinit(&state->functions);
	v8_code_cache_deinit(&state->codes);
	v8_scripts_deinit(&state->scripts);
	v8_checker_deinit(&state->checker);
	v8_image_deinit(&state->image);
	v8_heap_deinit(&state->heap);
	map_free(state->shapes);
	map_free(state->copies);
	map_free(state->builtin_frames);
	arrfree(state->frames);
	free(state);
}

static void *open_state(struct runtime_host *host, struct runtime_file file)
{
	struct v8_state *state = NEW(struct v8_state);
	state->heap.host = host;
	state->bias = file.bias;
	state->checker.heap = state->scripts.heap = &state->heap;
	state->codes = (struct v8_code_cache){ .checker = &state->checker,
		                               .scripts = &state->scripts,
		                               .image = &state->image };
	state->functions = (struct v8_known_functions){ .checker = &state->checker, .scripts = &state->scripts };

	struct error *error = v8_layout_read(file.file->binary, &state->heap.layout);
	if (!error)
		v8_image_init(&state->image, file.file->binary);
	if (!error && !state->image.builtins)
		error = error_new("the builtins of V8 were not found");
	if (!error)
		return state;
	runtime_notice(host,
	               "%s: %s, so JavaScript functions are not named (start Node with --perf-basic-prof to name them)",
	               file.file->path, error_message(error));
	error_free(error);
	close_state(state);
	return NULL;
}

static enum step_outcome step(void *state, struct runtime_step *frame)
{
	return v8_step(state, frame);
}

static void merge(void *state, const struct runtime_sample *sample, const struct native_stack *stack)
{
	v8_merge(state, sample, stack);
}

static size_t memory_bytes(const void *context)
{
	const struct v8_state *state = context;
	return sizeof(*state) + state->heap.cached_bytes + arrcap(state->frames) * sizeof(*state->frames) +
	       arrcap(state->checker.copies) * sizeof(*state->checker.copies) +
	       arrcap(state->checker.ranges) * sizeof(*state->checker.ranges);
}

const struct runtime v8_runtime = {
	.language = LANGUAGE_JAVASCRIPT,
	.recognizes = recognizes,
	.open = open_state,
	.step = step,
	.merge = merge,
	.memory_bytes = memory_bytes,
	.close = close_state,
};
