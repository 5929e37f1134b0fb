#include "symbolize/symbolizer.h"

void symbolizer_free(struct symbolizer *symbolizer)
{
	if (symbolizer)
		symbolizer->type->free(symbolizer);
}

void symbol_batch_answer_name(const struct symbol_batch *batch, size_t index, const char *name)
{
	struct source_chain chain = { .frames = &(struct source_frame){ .function = name }, .count = 1, .named = true };
	batch->receive(batch->context, index, &(struct symbol_answer){ .chain = chain, .quality = QUALITY_FUNCTIONS });
}
