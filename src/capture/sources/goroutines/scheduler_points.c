/* The functions that this file names are in the Go runtime's proc.go and sema.go. */
#include "capture/sources/goroutines/scheduler_points.h"

#include "bpf/goroutine_records.h"
#include "capture/uprobes/probe_points.h"

struct runtime_function {
	const char *name;
	enum go_probe probe;
	/* Some versions of Go lack the function, or the linker drops it from programs that do not need it. */
	bool is_optional;
	/* As `begins` in struct probe_point. */
	bool begins;
};

static const struct runtime_function SCHEDULER_FUNCTIONS[] = {
	{ "runtime.execute", GO_PROBE_STATUS, false, false },
	{ "runtime.ready", GO_PROBE_READY, false, true },
	/* A goroutine parks, yields or is preempted, or is created. */
	{ "runtime.park_m", GO_PROBE_STATUS, false, true },
	{ "runtime.goschedImpl", GO_PROBE_STATUS, false, true },
	{ "runtime.preemptPark", GO_PROBE_SUSPEND, false, true },
	{ "runtime.newproc1", GO_PROBE_READY, false, true },
	{ "runtime.semacquire1", GO_PROBE_SEMAPHORE, false, true },
	/* The scheduler finds that a goroutine's descriptor is ready. */
	{ "runtime.injectglist", GO_PROBE_STATUS, false, true },
	{ "runtime.findRunnable", GO_PROBE_STATUS, true, true },
	{ "runtime.findrunnable", GO_PROBE_STATUS, true, true },
	/* A goroutine returns from a system call, and all processors are taken. Go 1.26 has renamed the function. */
	{ "runtime.exitsyscall0", GO_PROBE_STATUS, true, true },
	{ "runtime.exitsyscallNoP", GO_PROBE_STATUS, true, true },
};

static const struct runtime_function WORLD_FUNCTIONS[] = {
	{ "runtime.stopTheWorld", GO_PROBE_OTHER_STOP, true, false },
	{ "runtime.stopTheWorldWithSema", GO_PROBE_WORLD_STOP, false, true },
	{ "runtime.startTheWorldWithSema", GO_PROBE_WORLD_START, false, false },
};

struct point_search {
	struct code_reader *reader;
	const struct function_list *functions;
	ARRAY(struct probe_point) points;
};

static void add_point(struct point_search *search, const struct runtime_function *function, uint64_t address)
{
	struct probe_point point = { .address = address, .cookie = function->probe, .begins = function->begins };
	arrput(search->points, point);
}

static struct error *add_status_calls(struct point_search *search, const struct runtime_function *function,
                                      uint64_t address)
{
	const struct function_symbol *callee = function_list_symbol(search->functions, "runtime.casgstatus");
	AUTO_DISASSEMBLY struct disassembly code = { 0 };
	TRY(code_reader_disassemble(search->reader, address, &code));
	size_t earlier_count = arrlenu(search->points);
	for (ptrdiff_t i = 0; callee && i < arrlen(code.addresses); i++) {
		const struct probe_instruction *instruction = &code.instructions[i];
		if (instruction->callee_distance_bytes && instruction->cost != PROBE_NEVER &&
		    code.addresses[i] + instruction->callee_distance_bytes == callee->address)
			add_point(search, function, code.addresses[i]);
	}
	return arrlenu(search->points) > earlier_count ? NULL : error_new("it does not call runtime.casgstatus");
}

static struct error *add_entry(struct point_search *search, const struct runtime_function *function, uint64_t address)
{
	/* These two probes may be hit twice for one call, so they can take the cheap branch of the stack check. */
	bool may_repeat = function->probe == GO_PROBE_SEMAPHORE || function->probe == GO_PROBE_SUSPEND;
	struct function_entry entry;
	TRY(find_function_entry(search->reader, address, may_repeat ? NEEDS_REGISTER_ARGUMENTS : NEEDS_GROWN_STACK,
	                        &entry));
	add_point(search, function, entry.address);
	return NULL;
}

static struct error *add_function(struct point_search *search, const struct runtime_function *function)
{
	const struct function_symbol *symbol = function_list_symbol(search->functions, function->name);
	if (!symbol)
		return function->is_optional ? NULL : error_new("it has no function %s", function->name);
	bool is_at_calls = function->probe == GO_PROBE_STATUS || function->probe == GO_PROBE_READY;
	struct error *problem = is_at_calls ? add_status_calls(search, function, symbol->address)
	                                    : add_entry(search, function, symbol->address);
	struct error *error =
		problem ? error_new("its function %s cannot be probed: %s", function->name, error_message(problem))
			: NULL;
	error_free(problem);
	return error;
}

static struct error *plan_all(struct probe_plan *plan, struct point_search search,
                              const struct runtime_function *wanted, size_t count)
{
	struct error *error = NULL;
	for (size_t i = 0; i < count && !error; i++)
		error = add_function(&search, &wanted[i]);
	for (ptrdiff_t i = 0; i < arrlen(search.points) && !error; i++)
		probe_plan_add(plan, search.points[i]);
	arrfree(search.points);
	return error;
}

struct error *plan_goroutine_waits(struct probe_plan *plan, struct code_reader *reader,
                                   const struct function_list *functions)
{
	return plan_all(plan, (struct point_search){ reader, functions, NULL }, SCHEDULER_FUNCTIONS,
	                COUNT_OF(SCHEDULER_FUNCTIONS));
}

struct error *plan_world_stops(struct probe_plan *plan, struct code_reader *reader,
                               const struct function_list *functions)
{
	return plan_all(plan, (struct point_search){ reader, functions, NULL }, WORLD_FUNCTIONS,
	                COUNT_OF(WORLD_FUNCTIONS));
}
