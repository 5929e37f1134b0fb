#include "symbolize/kernel_symbolizer.h"

#include "binary/kallsyms.h"

struct kernel_symbolizer {
	struct symbolizer base;
	struct kallsyms *kallsyms;
};

static void resolve(struct symbolizer *symbolizer, const struct symbol_batch *batch)
{
	struct kallsyms *kallsyms = ((struct kernel_symbolizer *)symbolizer)->kallsyms;
	bool is_available = kallsyms_available(kallsyms);
	for (size_t i = 0; i < arrlenu(batch->queries); i++) {
		const char *name = is_available ? kallsyms_find(kallsyms, batch->queries[i].address) : NULL;
		if (name)
			symbol_batch_answer_name(batch, i, name);
		else
			batch->receive(batch->context, i, &(struct symbol_answer){ .lacks_symbols = !is_available });
	}
}

static void free_symbolizer(struct symbolizer *symbolizer)
{
	kallsyms_free(((struct kernel_symbolizer *)symbolizer)->kallsyms);
	free(symbolizer);
}

struct symbolizer *kernel_symbolizer_create(const char *kallsyms_path)
{
	static const struct symbolizer_type type = { .resolve = resolve, .free = free_symbolizer };
	struct kernel_symbolizer *symbolizer = NEW(struct kernel_symbolizer);
	*symbolizer = (struct kernel_symbolizer){ { &type }, kallsyms_create(kallsyms_path) };
	return &symbolizer->base;
}
