/*
 * The event source for samples. It opens each chosen perf event on each CPU, and attaches the BPF program that keeps
 * the overflows which happen in a target.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/bpf/collector.h"
#include "capture/bpf/stack_decoder.h"
#include "capture/cpu_time/process_times.h"
#include "capture/perf/counter.h"
#include "capture/perf/sampled_events.h"
#include "capture/source.h"
#include "ingest/sink.h"
#include "system/perf/cpu_events.h"
#include "system/perf/perf_records.h"

#define TICKS_PER_CHECK 5

/* The rate is halved when two checks in a row have each lost more than this share of the samples. */
#define TOLERATED_LOSS 0.02
#define LOWEST_FREQUENCY_HZ 50

/*
 * A gap of a whole number of periods between two samples suggests that the kernel dropped some. But one late interrupt
 * in 16 leaves such a gap by chance, so fewer gaps than this are not counted as drops.
 */
#define MINIMUM_SIGNIFICANT_GAPS 4

_Static_assert(SAMPLER_SOURCE_LIMIT == SESSION_SOURCE_LIMIT, "the program keeps a history for each source");

struct cpu_sampler {
	struct bpf_link *link;
	/* The event's perf buffer. It gets no samples, only the kernel's records of throttling. */
	struct perf_buffer_map throttles;
	struct random_period period;
};

struct sampled_event {
	struct sampler *sampler;
	/* The event's index among the session's sources, combined with the SAMPLER_ flags. */
	uint64_t cookie;
	struct event_spec spec;
	struct period_rule rule;
	struct cpu_events cpus;
	/* Indexed by CPU. NULL unless this is a hardware event. */
	struct counter *counters;
};

struct sampler {
	struct collector *collector;
	struct sink *sink;
	const struct session *session;
	struct process_times *times;
	struct sampled_events chosen;
	ARRAY(struct sampled_event) events;
	/* The mapping of the BPF map `sampling_periods`, indexed by CPU. NULL until the sampler is attached. */
	struct cpu_periods *periods;
	bool watches_timer;
	/*
	 * The program's counts of dropped samples at the last check, and how many drops have been reported as losses.
	 */
	struct dropped_samples checked_drops;
	uint64_t dropped_count;
	unsigned tick_count;
	uint64_t checked_samples;
	uint64_t checked_losses;
	bool was_behind;
};

static size_t periods_size_bytes(void)
{
	return (size_t)libbpf_num_possible_cpus() * sizeof(struct cpu_periods);
}

/* Tells the BPF program the new weight. If the kernel refuses a period, the old period and its weight stay. */
static void renew_period(struct sampled_event *event, const struct cpu_event *cpu, bool is_forced)
{
	struct random_period *current = &((struct cpu_sampler *)cpu->attachment)->period;
	random_period_renew(&event->rule, current, cpu->fd, is_forced);
	event->sampler->periods[cpu->cpu].sources[(uint8_t)event->cookie] =
		(struct sampling_period){ current->period, current->weight };
}

static struct error *attach_to_event(void *context, struct cpu_event *cpu)
{
	struct sampled_event *event = context;
	AUTO_FREE struct cpu_sampler *sampler = NEW(struct cpu_sampler);
	TRY(perf_buffer_map(cpu->fd, 4 * (size_t)getpagesize(), &sampler->throttles));
	LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = event->cookie);
	/* The link closes the descriptor that it is given. */
	AUTO_CLOSE int fd = fcntl(cpu->fd, F_DUPFD_CLOEXEC, 0);
	sampler->link = bpf_program__attach_perf_event_opts(
		collector_skeleton(event->sampler->collector)->progs.take_sample, fd, &options);
	if (!sampler->link) {
		struct error *error = error_from_errno("cannot attach the collector on CPU %u", cpu->cpu);
		perf_buffer_unmap(&sampler->throttles);
		return error;
	}
	take_fd(&fd);
	uint64_t opened_period = event->rule.nominal ? event->cpus.attributes.sample_period : 0;
	sampler->period = (struct random_period){ .period = opened_period, .weight = opened_period };
	cpu->attachment = TAKE(sampler);
	renew_period(event, cpu, event->rule.unit != PERIOD_SOFTWARE_EVENTS);
	if (event->sampler->tick_count)
		sink_notice_loss(event->sampler->sink, "CPU %u came online: up to a second of its time is not sampled",
		                 cpu->cpu);
	return NULL;
}

static void detach_from_event(void *context, struct cpu_event *cpu)
{
	(void)context;
	struct cpu_sampler *sampler = cpu->attachment;
	bpf_link__destroy(sampler->link);
	perf_buffer_unmap(&sampler->throttles);
	free(sampler);
}

static void add_event(struct sampler *sampler, const struct event_spec *spec)
{
	struct sampled_event event = { .sampler = sampler, .cookie = arrlenu(sampler->events), .spec = *spec };
	event.cpus = (struct cpu_events){ .attributes = sampled_event_attributes(&sampler->chosen, spec),
		                          .opened = attach_to_event,
		                          .closing = detach_from_event };
	event.rule = sampled_event_period_rule(&sampler->chosen, spec);
	/*
	 * After a change of period, a software counter samples its very next event, with the weight of a whole period.
	 * So its first random period is set when it is opened.
	 */
	if (event.rule.unit == PERIOD_SOFTWARE_EVENTS && event.rule.nominal)
		event.cpus.attributes.sample_period =
			random_period_next(&event.rule, &(struct random_period){ 0 }, 0).period;
	event.cpus.attributes.exclude_idle = event_spec_is_clock(spec);
	if (!event_spec_is_clock(spec)) {
		event.cookie |= SAMPLER_READS_COUNTER;
	} else if (!sampler->watches_timer && !spec->attributes.exclude_user && !spec->attributes.exclude_kernel) {
		event.cookie |= SAMPLER_WATCHES_TIMER;
		sampler->watches_timer = true;
	}
	if (event_spec_is_hardware(spec)) {
		int cpu_count = libbpf_num_possible_cpus();
		double events_per_ns = event_spec_is_cycles(spec) ? sampler->chosen.cycles_per_ns : 1;
		event.counters = NEW_ARRAY(struct counter, cpu_count);
		for (int cpu = 0; cpu < cpu_count; cpu++)
			counter_init(&event.counters[cpu], events_per_ns);
	}
	arrput(sampler->events, event);
}

static struct error *create(const struct source_context *context, void **source)
{
	struct sampled_events chosen;
	TRY(sampled_events_choose(context->options->events, context->options->frequency_hz, context->session,
	                          context->sink, &chosen));
	struct sampler *sampler = NEW(struct sampler);
	*sampler = (struct sampler){ .collector = context->collector,
		                     .sink = context->sink,
		                     .session = context->session,
		                     .times = context->times,
		                     .chosen = chosen };
	FOR_EACH(spec, chosen.specs)
		add_event(sampler, spec);
	struct collector_bpf *skeleton = collector_skeleton(context->collector);
	bpf_program__set_autoload(skeleton->progs.take_sample, true);
	bpf_program__set_autoload(skeleton->progs.watch_clock_timer, sampler->watches_timer);
	bpf_map__set_max_entries(skeleton->maps.sampling_periods, (uint32_t)libbpf_num_possible_cpus());
	*source = sampler;
	return NULL;
}

static struct error *open_on_new_cpus(struct sampled_event *event)
{
	TRY(cpu_events_refresh(&event->cpus));
	sampled_event_notice_unsupported(event->sampler->sink, &event->spec, event->cpus.unsupported_cpus);
	return NULL;
}

static struct error *attach(void *source, __attribute__((unused)) uint32_t launched_pid)
{
	struct sampler *sampler = source;
	struct collector *collector = sampler->collector;
	void *periods = mmap(NULL, periods_size_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED,
	                     bpf_map__fd(collector_skeleton(collector)->maps.sampling_periods), 0);
	if (periods == MAP_FAILED)
		return error_from_errno("cannot share the sampling periods with the collector");
	sampler->periods = periods;
	if (sampler->watches_timer)
		TRY(collector_attach(collector, collector_skeleton(collector)->progs.watch_clock_timer));
	FOR_EACH(event, sampler->events) {
		event->cpus.context = event;
		TRY(error_prefix(open_on_new_cpus(event), "cannot sample %s", event->spec.name));
	}
	return NULL;
}

static void record(void *source, struct stack_decoder *decoder, const struct record_header *header, size_t size_bytes)
{
	struct sampler *sampler = source;
	const struct stack_record *stack_record = (const struct stack_record *)header;
	const struct sample_details *sample = &stack_record->sample;
	const struct sampled_event *sampled = &sampler->events[sample->source];
	struct counter_weight weight = { .count = sample->period, .duration_ns = sample->period };
	if (sampled->counters)
		weight = counter_weigh(&sampled->counters[header->cpu], header->thread.tid, sample);
	if (weight.was_scaled)
		sink_note_multiplexing(sampler->sink, sample->source);

	struct event event = { .kind = EVENT_SAMPLE, .source = sample->source, .weight = weight.count };
	event.flags = sample->in_kernel ? EVENT_FLAG_KERNEL : 0;
	event.duration_ns = sampler->session->sources[sample->source].measures_cpu_time ? weight.duration_ns : 0;
	process_times_add_sample(
		sampler->times, &header->thread, header->time_ns,
		(struct sampled_time){ event.duration_ns, event.duration_ns ? sample->skipped_ns : 0 });
	struct raw_stack stack = stack_decoder_parse(decoder, stack_record, size_bytes);
	stack_decoder_add(decoder, header, &stack, NULL, event);
}

static void count_throttles(struct sampler *sampler)
{
	AUTO_ARRAY(uint8_t) records = NULL;
	FOR_EACH(event, sampler->events)
		FOR_EACH(cpu, event->cpus.events)
			perf_buffer_take(&((struct cpu_sampler *)cpu->attachment)->throttles, &records);
	uint64_t count = 0;
	FOR_EACH_PERF_RECORD(header, records) {
		count += header->type == PERF_RECORD_THROTTLE;
		/*
		 * The kernel writes a record at both the start and the end of each throttling, so two lost records
		 * count as one throttling.
		 */
		if (header->type == PERF_RECORD_LOST)
			count += ((const struct lost_record *)header)->count / 2;
	}
	sink_count_loss(sampler->sink, LOSS_THROTTLES, CAUSE_STATED, count);
}

/* Returns how much `*total` has grown since it was last stored in `*checked`, and stores it there. */
static uint64_t take_growth(const __u64 *total, __u64 *checked)
{
	uint64_t before = *checked;
	*checked = __atomic_load_n(total, __ATOMIC_RELAXED);
	return *checked - before;
}

static void count_drops(struct sampler *sampler)
{
	const struct dropped_samples *found = &collector_skeleton(sampler->collector)->bss->dropped_samples;
	struct dropped_samples *checked = &sampler->checked_drops;
	uint64_t count = take_growth(&found->by_timer, &checked->by_timer);
	take_growth(&found->whole_gaps, &checked->whole_gaps);
	take_growth(&found->fractional_gaps, &checked->fractional_gaps);
	if (checked->whole_gaps >= MINIMUM_SIGNIFICANT_GAPS + checked->fractional_gaps / 2)
		count += take_growth(&found->by_counter, &checked->by_counter);
	sampler->dropped_count += count;
	sink_count_loss(sampler->sink, LOSS_SAMPLES, CAUSE_KERNEL_BUSY, count);
}

static void count_losses(void *source)
{
	count_throttles(source);
	count_drops(source);
}

/* Each sample carries its own weight, so the profile stays right across the change. */
static void halve_frequency(struct sampler *sampler)
{
	bool has_changed = false;
	sampler->chosen.frequency_hz /= 2;
	FOR_EACH(event, sampler->events) {
		if (event->spec.period)
			continue;
		uint64_t value = sampled_event_attributes(&sampler->chosen, &event->spec).sample_period;
		event->cpus.attributes.sample_period = value;
		event->rule = sampled_event_period_rule(&sampler->chosen, &event->spec);
		FOR_EACH(cpu, event->cpus.events) {
			if (event->rule.nominal)
				renew_period(event, cpu, true);
			else
				ioctl(cpu->fd, PERF_EVENT_IOC_PERIOD, &value);
		}
		has_changed = true;
	}
	if (has_changed)
		sink_notice(sampler->sink, "the recorder fell behind, so it lowered the rate to %" PRIu64 " Hz",
		            sampler->chosen.frequency_hz);
}

/* A full ring drops the largest stacks first, which biases the profile. So the rate is lowered if losses persist. */
static void lower_rate_if_behind(struct sampler *sampler)
{
	struct totals totals;
	sink_totals(sampler->sink, &totals);
	uint64_t kept = totals.samples - sampler->checked_samples;
	/* Samples that the kernel itself drops do not count here, because a lower rate would not save them. */
	uint64_t lost = totals.session.losses[LOSS_SAMPLES] - sampler->dropped_count - sampler->checked_losses;
	sampler->checked_samples += kept;
	sampler->checked_losses += lost;
	totals_deinit(&totals);

	bool is_behind = (double)lost > TOLERATED_LOSS * (double)(kept + lost);
	if (is_behind && sampler->was_behind && sampler->chosen.frequency_hz / 2 >= LOWEST_FREQUENCY_HZ)
		halve_frequency(sampler);
	sampler->was_behind = is_behind;
}

static void renew_periods(struct sampler *sampler)
{
	size_t first = (size_t)sampler->tick_count * RENEWED_CPUS_PER_TICK;
	FOR_EACH(event, sampler->events) {
		size_t cpu_count = arrlenu(event->cpus.events);
		for (size_t i = 0; i < MIN(cpu_count, RENEWED_CPUS_PER_TICK); i++)
			renew_period(event, &event->cpus.events[(first + i) % cpu_count], false);
	}
}

static void tick(void *source)
{
	struct sampler *sampler = source;
	count_losses(sampler);
	renew_periods(sampler);
	if (++sampler->tick_count % TICKS_PER_CHECK)
		return;
	lower_rate_if_behind(sampler);
	FOR_EACH(event, sampler->events) {
		struct error *error = open_on_new_cpus(event);
		if (error)
			sink_notice_loss(sampler->sink, "%s is not sampled everywhere: %s", event->spec.name,
			                 error_message(error));
		error_free(error);
	}
}

static void free_sampler(void *source)
{
	struct sampler *sampler = source;
	FOR_EACH(event, sampler->events) {
		cpu_events_close(&event->cpus);
		free(event->counters);
	}
	if (sampler->periods)
		munmap(sampler->periods, periods_size_bytes());
	arrfree(sampler->events);
	arrfree(sampler->chosen.specs);
	free(sampler);
}

const struct source_type sampler_source = {
	.create = create,
	.attach = attach,
	.record = record,
	.tick = tick,
	.flush = count_losses,
	.stop = count_losses,
	.free = free_sampler,
};
