#include "capture/sources/probed/v8_probes.h"

#include <string.h>

#include "binary/exports.h"
#include "capture/uprobes/probe_points.h"

/* v8::Isolate::GetCurrent(), which every build exports for the sake of native add-ons. */
#define V8_PUBLIC_FUNCTION "_ZN2v87Isolate10GetCurrentEv"

/*
 * Heap::PerformGarbageCollection() is called once for each pause. Its first parameter is the collector, and the others
 * differ between versions. From Node 24 on it is not exported, so it is looked for in the full symbol table.
 */
#define COLLECTION_SYMBOL_PREFIX "_ZN2v88internal4Heap24PerformGarbageCollectionENS0_16GarbageCollectorE"

/* Where a method's first parameter is, after `this`. */
#ifdef __x86_64__
#define COLLECTOR_ARGUMENT "-4@%esi"
#else
#define COLLECTOR_ARGUMENT "-4@x1"
#endif

/* A symbol with a dot is a fragment of the function, or a clone whose parameters the compiler may have changed. */
static uint64_t find_collection(ARRAY(const struct function_symbol) functions)
{
	FOR_EACH(function, functions)
		if (strncmp(function->name, COLLECTION_SYMBOL_PREFIX, strlen(COLLECTION_SYMBOL_PREFIX)) == 0 &&
		    !strchr(function->name, '.'))
			return function->address;
	return 0;
}

static void add_probe(ARRAY(struct usdt_probe) *probes, const char *name, const char *arguments, uint64_t address)
{
	arrput(*probes, ((struct usdt_probe){ V8_PROVIDER, name, arguments, .address = address }));
}

/* The ends are the function's return instructions. A uretprobe would change the stack that the collector walks. */
struct error *v8_add_probes(const struct binary *binary, ARRAY(struct usdt_probe) *probes)
{
	struct exports exports = exports_of(binary);
	if (!exports_find(&exports, V8_PUBLIC_FUNCTION))
		return NULL;
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(binary);
	uint64_t collection = find_collection(functions);
	if (!collection)
		return error_new("it has no symbol for V8's Heap::PerformGarbageCollection (use a build that is not "
		                 "stripped)");

	AUTO(code_reader_free) struct code_reader *reader = code_reader_create(binary, NULL);
	code_reader_limit_work(reader);
	struct function_entry entry;
	AUTO_EXITS struct function_exits exits = { 0 };
	TRY(error_prefix(find_function_entry(reader, collection, NEEDS_ARGUMENTS, &entry)
	                         ?: find_function_exits(reader, collection, &exits),
	                 "cannot probe V8's Heap::PerformGarbageCollection"));
	add_probe(probes, V8_GC_BEGIN, COLLECTOR_ARGUMENT, entry.address);
	FOR_EACH(address, exits.returns)
		add_probe(probes, V8_GC_END, "", *address);
	FOR_EACH(address, exits.tail_calls)
		add_probe(probes, V8_GC_END, "", *address);
	return NULL;
}
