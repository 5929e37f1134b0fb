#include "tests/support/stalls.h"

struct stalls stalls_start(void)
{
	require_root();
	const char *directory = text_of("%s.directory", fresh_recording_path());
	run_ok("mkdir %s", directory);
	return (struct stalls){ start_workload("stalls %s.orders", directory), directory };
}

void stalls_send(const struct stalls *stalls, const char *order)
{
	run_ok("echo %s >> %s.orders", order, stalls->directory);
}

void stalls_order(const struct stalls *stalls, const char *order)
{
	stalls_send(stalls, order);
	await_output(&stalls->child, text_of("done %s\n", order));
}

const char *stalls_path(const struct stalls *stalls, const char *name)
{
	return text_of("%s/%s", stalls->directory, name);
}

const char *stalls_files(const struct stalls *stalls)
{
	return run_ok("LC_ALL=C ls -A %s | tr '\\n' ' '", stalls->directory).out;
}

double span_figure(const char *files, const char *span, const char *key)
{
	yajl_val row = json_find(json_parse(run_ok("spperf spans --json %s", files).out), "spans", "name", span);
	if (!row)
		fail_msg("%s has no span named %s", files, span);
	return json_number_at(row, key);
}
