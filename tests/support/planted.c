#include "tests/support/planted.h"

#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/postgres.h"
#include "tests/support/probed.h"

/* Redis scans about this many keys, and Lua runs about this many iterations of a loop, in a millisecond. */
#define REDIS_KEYS_PER_MS 8000
#define LUA_ITERATIONS_PER_MS 150000

static const char *workload_arguments(const struct planted_run *run, const char *scenario)
{
	return text_of("%s %s %u %u %u", scenario, run->directory, run->schedule.stall_ms, run->schedule.gap_ms,
	               run->schedule.stall_count);
}

static struct child start_scenario(const struct planted_run *run, const char *scenario)
{
	return start_workload("planted/planted %s", workload_arguments(run, scenario));
}

static void let_start(const struct planted_run *run)
{
	write_whole_file(text_of("%s/go", run->directory), "", 0);
}

static void stop_recorder(const struct child *recorder)
{
	struct outcome outcome = stop(recorder, SIGINT);
	if (outcome.status != 0)
		fail_msg("the recorder exited with %d: %s", outcome.status, outcome.err);
}

/* Records a workload that is ready until it is done, and ends it. */
static void record_workload(const struct planted_run *run, const struct child *workload)
{
	struct child recorder = start_recording(run->recording, "--off-cpu -p %d", workload->pid);
	let_start(run);
	await_output(workload, "done\n");
	stop_recorder(&recorder);
	stop(workload, SIGKILL);
}

void record_scenario(struct planted_run *run)
{
	struct child workload = start_scenario(run, run->planted->name);
	record_workload(run, &workload);
}

void record_scenario_with_outsider(struct planted_run *run)
{
	struct child outsider = start_scenario(run, run->planted->argument);
	run->truth.roots[0].outside_pid = outsider.pid;
	record_scenario(run);
	stop(&outsider, SIGKILL);
}

void record_python(struct planted_run *run)
{
	require_program("/usr/bin/python3");
	struct child python = start("/usr/bin/python3 tests/workloads/planted/threads.py %s %s",
	                            built_path("libspperf.so"), workload_arguments(run, run->planted->name));
	await_output(&python, "ready\n");
	record_workload(run, &python);
}

void record_java(struct planted_run *run)
{
	require_program("javac");
	const char *classes = built_path("workloads/planted");
	struct child java =
		start("java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
	              "-XX:-UsePerfData -XX:-Inline -cp %s Catalog %s/libcatalog_markers.so %s",
	              classes, classes, workload_arguments(run, run->planted->name));
	await_output(&java, "ready\n");
	struct child recorder = start_recording(run->recording, "--off-cpu -p %d", java.pid);
	let_start(run);
	await_output(&java, "done\n");
	assert_int_equal(finish(&java).status, 0);
	int recorder_status = finish(&recorder).status;
	unlink(text_of("/tmp/perf-%d.map", java.pid));
	assert_int_equal(recorder_status, 0);
}

void record_redis(struct planted_run *run)
{
	require_program("redis-server");
	struct stall_schedule schedule = run->schedule;
	const char *socket = text_of("%s/server.socket", run->directory);
	struct child server =
		start("redis-server --port 0 --unixsocket %s --save '' --dir %s --enable-debug-command yes", socket,
	              run->directory);
	await_success("redis-cli -s %s ping", socket);
	run_ok("redis-cli -e -s %s debug populate %u", socket, schedule.stall_ms * REDIS_KEYS_PER_MS);
	run_ok("redis-cli -e -s %s set iterations %u", socket, schedule.stall_ms * LUA_ITERATIONS_PER_MS);
	run->truth.roots[0].pid = server.pid;

	struct child client = start_scenario(run, "redis_client");
	struct child recorder = start_recording(run->recording, "--off-cpu -p %d,%d", client.pid, server.pid);
	let_start(run);
	sleep_ms(schedule.gap_ms);
	run_ok("redis-cli -e -s %s -r %u -i %g %s", socket, schedule.stall_count, schedule.gap_ms / 1000.0,
	       run->planted->argument);
	await_output(&client, "done\n");
	stop_recorder(&recorder);
	stop(&client, SIGKILL);
	stop(&server, SIGKILL);
}

static const char SCHEMA[] = "DROP TABLE IF EXISTS stock, holder;\n"
			     "CREATE TABLE stock AS SELECT 0 AS sold, 0 AS reserved;\n"
			     "CREATE TABLE holder (pid integer);\n"
			     "CREATE OR REPLACE PROCEDURE recount_stock(duration_ms integer) LANGUAGE plpgsql AS $$\n"
			     "DECLARE deadline timestamptz = clock_timestamp() + duration_ms * interval '1 ms';\n"
			     "BEGIN WHILE clock_timestamp() < deadline LOOP END LOOP; END $$;\n";

static const char *write_script(const struct planted_run *run, const char *name, const char *text)
{
	const char *path = text_of("%s/%s", run->directory, name);
	write_whole_file(path, text, strlen(text));
	return path;
}

static void record_postgres_clients(struct planted_run *run, unsigned victim_count)
{
	struct postgres postgres = start_postgres();
	run_ok("%s/psql -X -v ON_ERROR_STOP=1 -f %s", postgres.client, write_script(run, "schema.sql", SCHEMA));
	const char *victim = write_script(run, "victim.sql", "UPDATE stock SET sold = sold + 1;\n\\sleep 1 ms\n");
	const char *holder = write_script(run, "holder.sql",
	                                  text_of("INSERT INTO holder VALUES (pg_backend_pid());\n\\sleep %u ms\n"
	                                          "BEGIN;\n%s\nCOMMIT;\n",
	                                          run->schedule.gap_ms, run->planted->argument));
	struct child victims = start("%s/pgbench -n -c %u -T 60 -f %s", postgres.client, victim_count, victim);
	struct child recorder = start_recording(run->recording, "--off-cpu -p %d --span-usdt request=%s",
	                                        postgres.server.pid, "postgresql:query__start,postgresql:query__done");
	/*
	 * The extended protocol fires no query probes. A holder's slow query is thus no instance itself, which would
	 * reveal the root without any path. An idle holder has no slow query, and needs the probes for its last tag.
	 */
	run_ok("%s/pgbench -n -M %s -t %u -D stall_ms=%u -f %s", postgres.client,
	       run->truth.roots[0].last_tag ? "simple" : "extended", run->schedule.stall_count, run->schedule.stall_ms,
	       holder);
	sleep_ms(run->schedule.gap_ms);
	stop_recorder(&recorder);
	stop(&victims, SIGKILL);
	const char *pid = run_ok("%s/psql -X -At -c 'SELECT DISTINCT pid FROM holder'", postgres.client).out;
	run->truth.roots[0].pid = (pid_t)strtol(pid, NULL, 10);
	assert_int_equal(stop(&postgres.server, SIGINT).status, 0);
}

void record_postgres(struct planted_run *run)
{
	record_postgres_clients(run, 1);
}

void record_busy_postgres(struct planted_run *run)
{
	record_postgres_clients(run, 4);
}

const struct planted_case *find_planted_case(const char *name)
{
	const struct planted_case *planted = PLANTED_CASES;
	while (planted->name && strcmp(planted->name, name) != 0)
		planted++;
	assert_non_null(planted->name);
	return planted;
}

struct planted_result run_planted_case(const struct planted_case *planted, struct stall_schedule schedule,
                                       pid_t neighbour_pid)
{
	require_root();
	/*
	 * The directory is not under /tmp, which may be in memory, because some cases must wait for a disk. It is left
	 * behind if the workload breaks.
	 */
	char directory[] = "/var/tmp/spperf-planted-XXXXXX";
	assert_non_null(mkdtemp(directory));
	struct planted_run run = { planted, schedule, directory, fresh_recording_path(), planted->truth };
	run.truth.neighbour_pid = neighbour_pid;
	if (run.truth.roots[1].thread)
		run.truth.instances_each = schedule.stall_count / ROOT_LIMIT;
	planted->record(&run);
	run_ok("rm -r %s", directory);

	int64_t slowest_ns = json_integer_at(span_row(run.recording, "request"), "max_ns");
	if (slowest_ns < (int64_t)(schedule.stall_ms * NS_PER_MS / 4))
		fail_msg("%s planted no stall: its slowest request took %.1f ms", planted->name, slowest_ns / 1e6);

	yajl_val explanation = json_parse(run_ok("spperf explain %s --span request --json", run.recording).out);
	return (struct planted_result){ judge_explanation(explanation, &run.truth), run.recording,
		                        run_ok("spperf explain %s --span request 2>&1", run.recording).out };
}
