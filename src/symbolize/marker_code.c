#include "symbolize/marker_code.h"

#include <string.h>

/* The most copies of a marker's code that are looked at, and how far each is searched for the marker's line. */
#define COPY_LIMIT 4
#define SEARCH_LIMIT_BYTES 8192
/* Less than the size of any marker's code. */
#define SEARCH_STEP_BYTES 4

/*
 * Finds the code of a source line, at or after `address` in the same function, and returns its frames down to the one
 * with that line. The result has no frames if there is no such code.
 */
static struct source_chain find_line_from(struct symbols *symbols, uint64_t address, uint32_t line)
{
	AUTO_FREE char *function = format_string("%.4096s", symbols_resolve(symbols, address).frames[0].function);
	for (uint64_t offset = 0; offset < SEARCH_LIMIT_BYTES; offset += SEARCH_STEP_BYTES) {
		struct source_chain chain = symbols_resolve(symbols, address + offset);
		if (strncmp(chain.frames[0].function, function, 4096) != 0)
			break;
		while (chain.count && chain.frames[chain.count - 1].line != line)
			chain.count--;
		if (chain.count)
			return chain;
	}
	return (struct source_chain){ 0 };
}

struct source_chain marker_code_resolve(struct marker_code *code, const struct binary *binary, struct symbols *symbols,
                                        uint64_t place)
{
	static const struct source_frame unknown = { .function = "[unknown]" };
	if (!code->is_scanned)
		code->references = list_place_references(binary);
	code->is_scanned = true;
	unsigned copy_count = 0;
	FOR_EACH(reference, code->references) {
		if (reference->string != place || ++copy_count > COPY_LIMIT)
			continue;
		struct source_chain chain = symbols_resolve(symbols, reference->instruction);
		/* The compiler may have moved the instruction out of a loop, and so out of an inlined function. */
		if (chain.frames[0].file)
			chain = find_line_from(symbols, reference->instruction, place_line(binary, place));
		if (chain.named)
			return chain;
	}
	return (struct source_chain){ .frames = &unknown, .count = 1 };
}

void marker_code_deinit(struct marker_code *code)
{
	arrfree(code->references);
}
