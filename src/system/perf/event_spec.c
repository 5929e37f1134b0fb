#include "system/perf/event_spec.h"

#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/suggest.h"
#include "base/units.h"
#include "system/cpus.h"
#include "system/perf/native_events.h"
#include "system/restrictions.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define CACHE(cache, operation, result)                                                                                \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |                    \
				    PERF_COUNT_HW_CACHE_RESULT_##result << 16

/* Software events come in bursts that the kernel's frequency mode cannot follow, so each has a fixed default period. */
static const struct generic_event {
	const char *name;
	uint32_t type;
	uint64_t config;
	uint64_t period;
	const char *alias;
} generic_events[] = {
	{ "cycles", HARDWARE(CPU_CYCLES), 0, "cpu-cycles" },
	{ "instructions", HARDWARE(INSTRUCTIONS), 0, NULL },
	{ "cache-references", HARDWARE(CACHE_REFERENCES), 0, NULL },
	{ "cache-misses", HARDWARE(CACHE_MISSES), 0, NULL },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS), 0, "branch-instructions" },
	{ "branch-misses", HARDWARE(BRANCH_MISSES), 0, NULL },
	{ "bus-cycles", HARDWARE(BUS_CYCLES), 0, NULL },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES), 0, NULL },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), 0, "idle-cycles-frontend" },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), 0, "idle-cycles-backend" },
	{ "L1-dcache-loads", CACHE(L1D, READ, ACCESS), 0, NULL },
	{ "L1-dcache-load-misses", CACHE(L1D, READ, MISS), 0, NULL },
	{ "L1-dcache-stores", CACHE(L1D, WRITE, ACCESS), 0, NULL },
	{ "L1-icache-load-misses", CACHE(L1I, READ, MISS), 0, NULL },
	{ "LLC-loads", CACHE(LL, READ, ACCESS), 0, NULL },
	{ "LLC-load-misses", CACHE(LL, READ, MISS), 0, NULL },
	{ "LLC-stores", CACHE(LL, WRITE, ACCESS), 0, NULL },
	{ "LLC-store-misses", CACHE(LL, WRITE, MISS), 0, NULL },
	{ "dTLB-loads", CACHE(DTLB, READ, ACCESS), 0, NULL },
	{ "dTLB-load-misses", CACHE(DTLB, READ, MISS), 0, NULL },
	{ "dTLB-store-misses", CACHE(DTLB, WRITE, MISS), 0, NULL },
	{ "iTLB-load-misses", CACHE(ITLB, READ, MISS), 0, NULL },
	{ "cpu-clock", SOFTWARE(CPU_CLOCK), 0, NULL },
	/* Samples are kept only while a target runs, so sampling each CPU's clock is equivalent to task-clock. */
	{ "task-clock", SOFTWARE(CPU_CLOCK), 0, NULL },
	{ "page-faults", SOFTWARE(PAGE_FAULTS), 100, "faults" },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN), 100, NULL },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ), 1, NULL },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES), 11, "cs" },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS), 1, "migrations" },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS), 1, NULL },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS), 1, NULL },
};

const char *generic_event_name(size_t index)
{
	return index < COUNT_OF(generic_events) ? generic_events[index].name : NULL;
}

static struct event_spec spec_of(const struct generic_event *event)
{
	struct event_spec spec = { .attributes = { .type = event->type, .config = event->config },
		                   .period = event->period };
	snprintf(spec.name, sizeof(spec.name), "%s", event->name);
	return spec;
}

/*
 * Tries to open the event in a form that needs no privileges: on our own thread, and in user mode only. Returns 0 or
 * the errno.
 */
static int try_event(const struct event_spec *spec)
{
	if (seccomp_try_perf_events() == SECCOMP_KILLS)
		return EPERM;
	struct perf_event_attr attributes = spec->attributes;
	attributes.sample_period = 1000000;
	attributes.disabled = attributes.exclude_kernel = 1;
	AUTO_CLOSE int fd = perf_event_open(attributes, 0, -1);
	int failure = fd < 0 ? errno : 0;
	/*
	 * For an event that is not bound to a CPU, the kernel tries only one PMU of a hybrid machine. So try each CPU.
	 */
	AUTO_ARRAY(uint32_t) online = perf_event_is_unsupported(&attributes, failure) ? cpus_online() : NULL;
	if (online && !cpus_hybrid_pmu(PMU_DEVICES, online[0]))
		return failure;
	FOR_EACH(cpu, online) {
		AUTO_CLOSE int bound_fd = perf_event_open_on_cpu(attributes, 0, *cpu);
		if (bound_fd >= 0)
			return 0;
	}
	return failure;
}

int event_spec_try_clock(void)
{
	return try_event(&(struct event_spec){
		.attributes = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK } });
}

char *describe_available_events(void)
{
	char *text;
	size_t length;
	FILE *list = open_memstream(&text, &length);
	for (size_t i = 0; i < COUNT_OF(generic_events); i++) {
		struct event_spec spec = spec_of(&generic_events[i]);
		if (try_event(&spec) == 0)
			fprintf(list, "%s%s", ftell(list) ? ", " : "", spec.name);
	}
	if (!ftell(list))
		fputs("no event that we may open", list);
	fclose(list);
	return text;
}

static struct error *list_available(struct error *error)
{
	AUTO_FREE char *available = describe_available_events();
	return error_remedy(error, "this machine has %s", available);
}

static struct error *find_event(const char *name, struct event_spec *spec)
{
	struct suggestions suggestions = { .typed = name };
	for (size_t i = 0; i < COUNT_OF(generic_events); i++) {
		const struct generic_event *event = &generic_events[i];
		if (strcasecmp(name, event->name) == 0 || (event->alias && strcasecmp(name, event->alias) == 0)) {
			*spec = spec_of(event);
			return NULL;
		}
		suggestions_offer(&suggestions, event->name);
	}
	*spec = (struct event_spec){ 0 };
	if (strlen(name) < sizeof(spec->name) && native_event_encode(name, &spec->attributes)) {
		snprintf(spec->name, sizeof(spec->name), "%s", name);
		/*
		 * libpfm4 also parses generic events with modifiers, such as "page-faults:u". They keep their default
		 * period.
		 */
		for (size_t i = 0; i < COUNT_OF(generic_events); i++)
			if (generic_events[i].type == spec->attributes.type &&
			    generic_events[i].config == spec->attributes.config)
				spec->period = generic_events[i].period;
		return NULL;
	}
	return list_available(error_suggest(error_usage("unknown event '%s'", name), &suggestions, NULL));
}

struct error *event_spec_parse(const char *text, struct event_spec *spec)
{
	AUTO_FREE char *name = copy_string(text + strspn(text, " "));
	char *period = name;
	strsep(&period, "/");
	name[strcspn(name, " ")] = '\0';
	TRY(find_event(name, spec));
	if (!period)
		return NULL;
	uint64_t shortest = event_spec_is_clock(spec) ? SHORTEST_CLOCK_PERIOD_NS : 1;
	return error_prefix(parse_integer(period, shortest, INT32_MAX, &spec->period), "the period of %s", spec->name);
}

struct error *event_spec_check(const struct event_spec *spec)
{
	int failure = try_event(spec);
	if (!failure)
		return NULL;
	struct event_spec cycles = spec_of(&generic_events[0]);
	if (failure == EACCES || failure == EPERM || failure == ENOSYS) {
		struct perf_denial denial = explain_perf_denial(failure);
		return error_new("cannot sample %s: %s (%s)", spec->name, denial.reason, denial.remedy);
	}
	errno = failure;
	if (failure == EMFILE || failure == ENFILE || failure == ENOMEM || failure == EBUSY)
		return error_from_errno("cannot open %s", spec->name);
	if (event_spec_is_hardware(spec) && try_event(&cycles) != 0)
		return list_available(
			error_new("cannot sample %s: no PMU is available, as in many virtual machines", spec->name));
	return list_available(error_new("cannot sample %s: it is not supported here", spec->name));
}

bool event_spec_is_hardware(const struct event_spec *spec)
{
	return spec->attributes.type != PERF_TYPE_SOFTWARE;
}

bool event_spec_is_cycles(const struct event_spec *spec)
{
	return spec->attributes.type == PERF_TYPE_HARDWARE && spec->attributes.config == PERF_COUNT_HW_CPU_CYCLES;
}

bool event_spec_is_clock(const struct event_spec *spec)
{
	return spec->attributes.type == PERF_TYPE_SOFTWARE && spec->attributes.config == PERF_COUNT_SW_CPU_CLOCK;
}

bool event_spec_needs_kernel(const struct event_spec *spec)
{
	const struct perf_event_attr *attributes = &spec->attributes;
	return attributes->exclude_user ||
	       (attributes->type == PERF_TYPE_SOFTWARE && (attributes->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	                                                   attributes->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}
