#include "runtime/v8/code.h"

/* V8 inlines far less deeply. This ends a cycle in damaged data. */
#define INLINING_DEPTH_LIMIT 128

void v8_code_free(struct v8_code *code)
{
	if (!code)
		return;
	arrfree(code->positions);
	FOR_EACH(function, code->functions)
		v8_function_deinit(function);
	arrfree(code->functions);
	arrfree(code->inlinings);
	map_free(code->frames);
	free(code);
}

static named_frame name_position(struct v8_heap *heap, const struct v8_code *code, struct v8_position position)
{
	struct v8_position chain[INLINING_DEPTH_LIMIT];
	size_t depth = 0;
	for (; position.inlining >= 0; position = code->inlinings[position.inlining].call) {
		if (depth == COUNT_OF(chain) || position.inlining >= arrlen(code->inlinings))
			return 0;
		chain[depth++] = position;
	}
	named_frame frame = v8_function_name_frame(heap, &code->functions[0], position.script_offset, 0);
	while (depth--) {
		const struct v8_function *function = &code->functions[code->inlinings[chain[depth].inlining].function];
		frame = v8_function_name_frame(heap, function, chain[depth].script_offset, frame);
	}
	return frame;
}

named_frame v8_code_name_frame(struct v8_heap *heap, struct v8_code *code, uint64_t address)
{
	struct v8_position position = v8_positions_find(code->positions, (int64_t)(address - code->start));
	if (!map_contains(code->frames, position)) {
		map_put(code->frames, position, name_position(heap, code, position));
		heap->cached_bytes += 2 * sizeof(*code->frames);
	}
	return map_get(code->frames, position);
}
