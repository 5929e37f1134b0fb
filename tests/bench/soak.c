/*
 * Runs a flight recorder and a pushing recorder at the same time for $SOAK_SECONDS, each on its own instance of
 * soak_target.c. The goals are that their memory and their file descriptors do not grow after the first minute, and
 * that nothing is lost. Run it with `make bench-soak`. The first test does the run, and the others check its results.
 */
#include <dirent.h>
#include <signal.h>

#include "base/clock.h"
#include "base/units.h"
#include "tests/support/figures.h"
#include "tests/support/process.h"
#include "tests/support/pyroscope.h"

#define MINUTE_SECONDS 60
#define MEMORY_LIMIT_MB 150

/*
 * How far the median of a later minute may exceed that of the second minute: as a factor for memory, and as a count for
 * file descriptors.
 */
#define GROWTH_LIMIT 1.05
#define DESCRIPTOR_JITTER 2

struct soak {
	const char *name;
	struct child recorder;
	/* One reading for each second. */
	ARRAY(double) resident_mb;
	ARRAY(double) descriptors;
	double peak_mb;
	struct outcome outcome;
};

static struct soak flight = { .name = "flight" }, pushing = { .name = "push" };
static struct mock_server *server;

static double status_mb(pid_t pid, const char *field)
{
	char path[64], line[256];
	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	AUTO(fclose) FILE *status = fopen(path, "re");
	while (status && fgets(line, sizeof(line), status))
		if (strncmp(line, field, strlen(field)) == 0)
			return strtod(line + strlen(field), NULL) * 1024 / 1e6;
	fail_msg("the recorder %d has ended early", pid);
	return 0;
}

static double count_descriptors(pid_t pid)
{
	DIR *directory = opendir(text_of("/proc/%d/fd", pid));
	assert_non_null(directory);
	double count = 0;
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count;
}

static void take_reading(struct soak *soak)
{
	arrput(soak->resident_mb, status_mb(soak->recorder.pid, "VmRSS:"));
	arrput(soak->descriptors, count_descriptors(soak->recorder.pid));
	soak->peak_mb = status_mb(soak->recorder.pid, "VmHWM:");
}

static int compare_readings(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

static double median_of_minute(const double *readings, size_t minute)
{
	double sorted[MINUTE_SECONDS];
	memcpy(sorted, readings + minute * MINUTE_SECONDS, sizeof(sorted));
	qsort(sorted, MINUTE_SECONDS, sizeof(*sorted), compare_readings);
	return sorted[MINUTE_SECONDS / 2];
}

static void print_minute(const struct soak *soak, size_t minute)
{
	printf("%-6s minute %2zu: %5.1f MB resident, %5.1f MB at the peak so far, %.0f descriptors\n", soak->name,
	       minute + 1, median_of_minute(soak->resident_mb, minute), soak->peak_mb,
	       median_of_minute(soak->descriptors, minute));
	fflush(stdout);
}

static void start_soak(struct soak *soak, const char *options, size_t seconds)
{
	/* The workload runs 3 seconds longer, so that the recorder is still alive for the last reading. */
	soak->recorder = start("spperf record %s -- %s %zu %s %s", options, built_path("bench/soak_target"),
	                       seconds + 3, built_path("bench/soak_library.so"), scratch_path(""));
	await_output(&soak->recorder, "Recording");
}

TEST(both_recorders_run_to_the_end)
{
	require_root();
	size_t seconds = strtoul(getenv("SOAK_SECONDS") ?: "600", NULL, 10);
	if (seconds < 3 * MINUTE_SECONDS)
		fail_msg("SOAK_SECONDS must be at least 180: a minute to warm up, and two to compare");
	server = mock_server_start((struct mock_server_options){ 0 });
	start_soak(&flight,
	           text_of("--flight 10s --trigger 'checkpoint>50ms' --trigger 'order>1s' -o %s",
	                   scratch_path("flight.data")),
	           seconds + 10);
	start_soak(&pushing, text_of("--push %s --name soak", mock_server_url(server)), seconds);

	uint64_t start_ns = monotonic_ns();
	for (size_t second = 1; second <= seconds; second++) {
		struct timespec due = timespec_from_ns(start_ns + second * NS_PER_SECOND);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		take_reading(&flight);
		take_reading(&pushing);
		if (second % MINUTE_SECONDS)
			continue;
		kill(flight.recorder.pid, SIGUSR1);
		print_minute(&flight, second / MINUTE_SECONDS - 1);
		print_minute(&pushing, second / MINUTE_SECONDS - 1);
	}
	pushing.outcome = finish(&pushing.recorder);
	flight.outcome = finish(&flight.recorder);
}

static void check_soak(const struct soak *soak)
{
	assert_non_null(soak->outcome.err);
	printf("%s\n", strstr(soak->outcome.err, "Recorded") ?: soak->outcome.err);
	assert_int_equal(soak->outcome.status, 0);
	uint64_t span_count = strtoull(soak->outcome.out, NULL, 10);
	assert_contains(soak->outcome.err, text_of(" %s spans, nothing lost", format_count(span_count).text));
	double most_mb = 0, most_descriptors = 0;
	for (size_t minute = 2; minute < arrlenu(soak->resident_mb) / MINUTE_SECONDS; minute++) {
		most_mb = MAX(most_mb, median_of_minute(soak->resident_mb, minute));
		most_descriptors = MAX(most_descriptors, median_of_minute(soak->descriptors, minute));
	}
	expect_at_most("peak resident size, in MB", soak->peak_mb, MEMORY_LIMIT_MB);
	expect_at_most("resident size of the worst later minute, relative to the second minute",
	               most_mb / median_of_minute(soak->resident_mb, 1), GROWTH_LIMIT);
	expect_at_most("descriptors of the worst later minute, minus those of the second minute",
	               most_descriptors - median_of_minute(soak->descriptors, 1), DESCRIPTOR_JITTER);
	assert_goals_met();
}

TEST(flight_recording_stays_flat_and_loses_nothing)
{
	check_soak(&flight);
	assert_contains(flight.outcome.err, "because 'checkpoint' took");
	run_ok("spperf spans --span checkpoint %s", scratch_path("flight.*.data"));
}

TEST(pushing_stays_flat_and_loses_nothing)
{
	assert_non_null(pushing.outcome.out);
	double used_seconds = strtod(strchr(pushing.outcome.out, ' ') ?: "", NULL) / 1e6;
	double received_seconds = (double)mock_server_total(server, "cpu") / NS_PER_SECOND;
	printf("The target used %.1f s of CPU time, and the server received %.1f s\n", used_seconds, received_seconds);
	check_soak(&pushing);
	assert_contains(pushing.outcome.err, "dropped none");
	assert_between(received_seconds / used_seconds, 0.9, 1.1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_recorders_run_to_the_end),
		cmocka_unit_test(flight_recording_stays_flat_and_loses_nothing),
		cmocka_unit_test(pushing_stays_flat_and_loses_nothing),
	};
	return RUN_TESTS(tests);
}
