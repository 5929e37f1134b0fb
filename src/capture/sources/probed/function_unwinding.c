#include "capture/sources/probed/function_unwinding.h"

#include "binary/demangle.h"

static const struct {
	const char *name;
	uint16_t flags;
	const char *callee;
} SYMBOLS[] = {
	{ "__cxa_begin_catch", AT_CATCH, NULL },
	{ "longjmp", AT_LONG_JUMP, NULL },
	{ "_longjmp", AT_LONG_JUMP, NULL },
	{ "siglongjmp", AT_LONG_JUMP, NULL },
	{ "__longjmp_chk", AT_LONG_JUMP, NULL },
	/* By these calls, the deferred functions have run, and the goroutine is about to resume or to exit. */
	{ "runtime.recovery", AT_CATCH | IN_GO, "runtime.gogo" },
	{ "runtime.Goexit", AT_CATCH | IN_GO, "runtime.goexit1" },
	/* The goroutine of iter.Pull() exits here, even after a Goexit(). */
	{ "runtime.coroexit", AT_CATCH | IN_GO, NULL },
};

/* What Rust's catch_unwind() calls when it has caught a panic, in older and in newer versions. */
static const char *const RUST_CATCHES[] = { "std::panicking::try::cleanup", "std::panicking::catch_unwind::cleanup" };

ARRAY(struct unwinding_function) find_unwinding_functions(const struct function_list *functions)
{
	ARRAY(struct unwinding_function) found = NULL;
	for (size_t i = 0; i < COUNT_OF(SYMBOLS); i++) {
		const struct function_symbol *symbol = function_list_symbol(functions, SYMBOLS[i].name);
		if (symbol && !symbol->indirect)
			arrput(found,
			       ((struct unwinding_function){ symbol->address, SYMBOLS[i].flags, SYMBOLS[i].callee }));
	}
	FOR_EACH(symbol, functions->all) {
		AUTO_FREE char *name = strstr(symbol->name, "3std9panicking") ? demangle(symbol->name) : NULL;
		for (size_t i = 0; name && i < COUNT_OF(RUST_CATCHES); i++)
			if (strcmp(name, RUST_CATCHES[i]) == 0)
				arrput(found, ((struct unwinding_function){ symbol->address, AT_CATCH, NULL }));
	}
	return found;
}

/* Go's linker adds a suffix to the symbol of a function that is written in assembly. */
static bool is_go_function_named(const struct function_list *functions, uint64_t address, const char *name)
{
	size_t length = strlen(name);
	FOR_EACH(symbol, functions->all)
		if (symbol->address == address && strncmp(symbol->name, name, length) == 0 &&
		    (!symbol->name[length] || strcmp(symbol->name + length, ".abi0") == 0))
			return true;
	return false;
}

static struct error *plan_calls(struct probe_plan *plan, struct code_reader *reader,
                                const struct function_list *functions, const struct unwinding_function *function)
{
	AUTO_DISASSEMBLY struct disassembly code = { 0 };
	TRY(code_reader_disassemble(reader, function->address, &code));
	for (ptrdiff_t i = 0; i < arrlen(code.addresses); i++) {
		int64_t distance_bytes = code.instructions[i].callee_distance_bytes;
		if (distance_bytes && code.instructions[i].cost != PROBE_NEVER &&
		    is_go_function_named(functions, code.addresses[i] + distance_bytes, function->callee))
			plan_entry(plan, (struct function_entry){ .address = code.addresses[i] }, function->flags, 0);
	}
	return NULL;
}

static struct error *plan_start(struct probe_plan *plan, struct code_reader *reader,
                                const struct unwinding_function *function)
{
	struct function_entry entry;
	TRY(find_function_entry(reader, function->address, NEEDS_ARGUMENTS, &entry));
	plan_entry(plan, entry, function->flags, 0);
	return NULL;
}

void plan_unwinding_function(struct probe_plan *plan, struct code_reader *reader, const struct function_list *functions,
                             const struct unwinding_function *function)
{
	error_free(function->callee ? plan_calls(plan, reader, functions, function)
	                            : plan_start(plan, reader, function));
}
