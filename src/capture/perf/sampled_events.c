#include "capture/perf/sampled_events.h"

#include <inttypes.h>
#include <math.h>
#include <sys/random.h>

#include "base/clock.h"
#include "system/cpus.h"
#include "system/perf/pmu_probe.h"
#include "system/restrictions.h"

/* The kernel applies its limit to each timer tick, so a rate just below the limit would still be throttled. */
#define USABLE_SHARE_OF_RATE_LIMIT 0.75

/*
 * The rate varies by up to this share. Close to the kernel's limit it varies less, so that the highest rate stays under
 * HIGHEST_SHARE_OF_RATE_LIMIT of that limit.
 */
#define WIDEST_RATE_SPREAD 0.2
#define NARROWEST_RATE_SPREAD 0.02
#define HIGHEST_SHARE_OF_RATE_LIMIT 0.9

/* A lower bound on the period, so that a wrong measurement of a CPU's speed cannot flood it with interrupts. */
#define SHORTEST_PERIOD_CYCLES 10000

static struct error *choose_default(struct sink *sink, enum pmu_state pmu, ARRAY(struct event_spec) *specs)
{
	struct event_spec spec;
	TRY(event_spec_parse(pmu == PMU_WORKS ? "cycles" : "cpu-clock", &spec));
	TRY(event_spec_check(&spec));
	if (pmu != PMU_WORKS)
		sink_notice(sink, "%s, so the cpu-clock timer takes the samples",
		            pmu == PMU_SILENT ? "the PMU accepts hardware cycles but never fires"
		                              : "no PMU is available for hardware cycles");
	arrput(*specs, spec);
	return NULL;
}

static struct error *choose_named(const char *text, enum pmu_state pmu, ARRAY(struct event_spec) *specs)
{
	struct event_spec spec;
	TRY(event_spec_parse(text, &spec));
	TRY(event_spec_check(&spec));
	if (event_spec_is_hardware(&spec) && pmu == PMU_SILENT)
		return error_new(
			"cannot sample %s: the PMU accepts events but never fires, as in some virtual machines "
			"(use -e cpu-clock)",
			spec.name);
	FOR_EACH(earlier, *specs)
		if (strcmp(earlier->name, spec.name) == 0)
			return error_usage("the event %s is given twice (keep one)", spec.name);
	if (arrlen(*specs) == SESSION_SOURCE_LIMIT)
		return error_usage("too many events (at most %d fit one recording)", SESSION_SOURCE_LIMIT);
	arrput(*specs, spec);
	return NULL;
}

static uint64_t choose_frequency(struct sink *sink, uint64_t wanted_hz, uint64_t limit_hz,
                                 ARRAY(const struct event_spec) specs)
{
	bool is_used = false;
	FOR_EACH(spec, specs)
		is_used |= !spec->period;
	if (!is_used || !limit_hz || wanted_hz <= limit_hz)
		return wanted_hz;
	uint64_t frequency_hz = MAX((uint64_t)((double)limit_hz * USABLE_SHARE_OF_RATE_LIMIT), 1);
	sink_notice(sink,
	            "the rate is %" PRIu64 " Hz and not %" PRIu64 ", since the kernel throttles sampling at %" PRIu64
	            " Hz (raise the sysctl kernel.perf_event_max_sample_rate)",
	            frequency_hz, wanted_hz, limit_hz);
	return frequency_hz;
}

static void describe(struct session *session, ARRAY(const struct event_spec) specs)
{
	bool has_cpu_time = false;
	FOR_EACH(spec, specs) {
		struct sample_source *source = &session->sources[session->source_count++];
		memcpy(source->name, spec->name, sizeof(source->name));
		source->period = spec->period;
		source->measures_cpu_time = !has_cpu_time && (event_spec_is_cycles(spec) || event_spec_is_clock(spec));
		has_cpu_time |= source->measures_cpu_time;
		if (source->measures_cpu_time && event_spec_is_clock(spec) && spec->period)
			session->frequency_hz = (uint32_t)MAX(NS_PER_SECOND / spec->period, 1);
	}
}

struct error *sampled_events_choose(ARRAY(const char *const) names, uint64_t frequency_hz, struct session *session,
                                    struct sink *sink, struct sampled_events *events)
{
	AUTO_ARRAY(struct event_spec) specs = NULL;
	struct pmu_probe pmu = pmu_probe_cycles();
	FOR_EACH(option, names) {
		AUTO_FREE char *list = copy_string(*option);
		for (char *rest = list, *text; (text = strsep(&rest, ","));)
			TRY(choose_named(text, pmu.state, &specs));
	}
	if (!specs)
		TRY(choose_default(sink, pmu.state, &specs));
	double top_cycles_per_ns = pmu.state == PMU_WORKS ? cpus_top_cycles_per_ns() : 0;
	long setting;
	uint64_t limit_hz = read_kernel_setting("perf_event_max_sample_rate", &setting) ? (uint64_t)setting : 0;
	*events = (struct sampled_events){ .frequency_hz = choose_frequency(sink, frequency_hz, limit_hz, specs),
		                           .limit_hz = limit_hz,
		                           .cycles_per_ns = pmu.cycles_per_ns,
		                           .top_cycles_per_ns = MAX(top_cycles_per_ns, pmu.cycles_per_ns) };
	session->frequency_hz = (uint32_t)events->frequency_hz;
	describe(session, specs);
	events->specs = TAKE(specs);
	return NULL;
}

/*
 * Cycles get a period. In frequency mode the kernel starts with a period of 1, and shortens it again whenever a
 * CPU was idle. The bursts that follow make it lower its limit on the rate for the whole machine, and adjusting the
 * period keeps the timer tick running on nohz_full CPUs. Other hardware events have no rate that could be known in
 * advance.
 */
struct perf_event_attr sampled_event_attributes(const struct sampled_events *events, const struct event_spec *spec)
{
	struct perf_event_attr attributes = spec->attributes;
	uint64_t interval_ns = NS_PER_SECOND / events->frequency_hz;
	if (spec->period) {
		attributes.sample_period = spec->period;
	} else if (event_spec_is_clock(spec)) {
		attributes.sample_period = interval_ns;
	} else if (event_spec_is_cycles(spec)) {
		attributes.sample_period =
			MAX((uint64_t)((double)interval_ns * events->top_cycles_per_ns), SHORTEST_PERIOD_CYCLES);
	} else {
		attributes.freq = 1;
		attributes.sample_freq = events->frequency_hz;
	}
	return attributes;
}

struct period_rule sampled_event_period_rule(const struct sampled_events *events, const struct event_spec *spec)
{
	struct perf_event_attr attributes = sampled_event_attributes(events, spec);
	struct period_rule rule = { .nominal = attributes.freq ? 0 : attributes.sample_period,
		                    .spread = WIDEST_RATE_SPREAD };
	if (!event_spec_is_clock(spec))
		rule.unit = event_spec_is_hardware(spec) ? PERIOD_HARDWARE_EVENTS : PERIOD_SOFTWARE_EVENTS;
	if (events->limit_hz && (!spec->period || rule.unit == PERIOD_NANOSECONDS)) {
		double rate_hz = spec->period ? NS_PER_SECOND / (double)spec->period : (double)events->frequency_hz;
		double room = HIGHEST_SHARE_OF_RATE_LIMIT * (double)events->limit_hz / rate_hz - 1;
		rule.spread = fmax(fmin(room, WIDEST_RATE_SPREAD), NARROWEST_RATE_SPREAD);
	}
	if (getrandom(rule.random_state, sizeof(rule.random_state), GRND_NONBLOCK) < 0)
		memcpy(rule.random_state, &(uint64_t){ monotonic_ns() }, sizeof(rule.random_state));
	return rule;
}

void sampled_event_notice_unsupported(struct sink *sink, const struct event_spec *spec, ARRAY(const uint32_t) cpus)
{
	AUTO_FREE char *list = NULL;
	FOR_EACH(cpu, cpus) {
		AUTO_FREE char *earlier = list;
		list = earlier ? format_string("%s,%u", earlier, *cpu) : format_string("%u", *cpu);
	}
	if (list)
		sink_notice_loss(sink,
		                 "%s is not sampled on CPU %s, whose kind of core lacks that event (keep the target on "
		                 "the other CPUs with taskset)",
		                 spec->name, list);
}
