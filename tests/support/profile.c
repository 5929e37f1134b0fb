#include "tests/support/profile.h"

#include <regex.h>

const char *fresh_recording_path(void)
{
	static unsigned serial;
	return scratch_path(text_of("recording-%u.data", serial++));
}

const char *record(const char *format, ...)
{
	require_root();
	const char *path = fresh_recording_path();
	run_ok("spperf record -o %s %s", path, (char *)keep(FORMAT_ARGUMENTS(format)));
	return path;
}

struct child start_recording(const char *path, const char *format, ...)
{
	require_root();
	struct child recorder = start("spperf record -o %s %s", path, (char *)keep(FORMAT_ARGUMENTS(format)));
	await_output(&recorder, "Recording ");
	return recorder;
}

struct child start_workload(const char *format, ...)
{
	struct child workload = start("%s/%s", built_path("workloads"), (char *)keep(FORMAT_ARGUMENTS(format)));
	await_output(&workload, "ready\n");
	return workload;
}

static const char *replace_all(const char *text, const char *part, const char *replacement)
{
	const char *at = strstr(text, part);
	return at ? text_of("%.*s%s%s", (int)(at - text), text, replacement,
	                    replace_all(at + strlen(part), part, replacement))
	          : text;
}

const char *without_kernel_drops(const char *messages)
{
	for (unsigned count = 1; count <= 3; count++) {
		const char *warning = text_of("spperf: warning: %u %s lost: totals are too low (the kernel was running "
		                              "another BPF program or "
		                              "a map operation on that CPU: stop other tracers, or use fewer probes)\n",
		                              count, count == 1 ? "sample was" : "samples were");
		if (strstr(messages, warning))
			return replace_all(replace_all(messages, warning, ""), text_of(", %u lost\n", count),
			                   ", nothing lost\n");
	}
	return messages;
}

const char *folded(const char *path, const char *selection)
{
	return run_ok("spperf export %s -f folded -o - %s", path, selection).out;
}

static const char *select_lines(const char *folded_text, const char *pattern, bool matches, double *weight)
{
	regex_t expression;
	assert_int_equal(regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB), 0);
	char *matching = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&matching, &size_bytes);
	*weight = 0;
	for (char *rest = keep(copy_string(folded_text)), *line; (line = strsep(&rest, "\n")) && *line;) {
		if ((regexec(&expression, line, 0, NULL, 0) == 0) != matches)
			continue;
		*weight += strtod(strrchr(line, ' '), NULL);
		fprintf(out, "%s\n", line);
	}
	fclose(out);
	regfree(&expression);
	return keep(matching);
}

double weight_of(const char *folded_text, const char *pattern)
{
	double weight;
	select_lines(folded_text, pattern, true, &weight);
	return weight;
}

void check_share(const char *folded_text, const char *among, const char *pattern, double least, const char *file,
                 int line)
{
	double whole;
	const char *lines = select_lines(folded_text, among, true, &whole);
	double part = weight_of(lines, pattern);
	if (part > 0 && part >= least * whole)
		return;
	double other_weight;
	const char *others = select_lines(lines, pattern, false, &other_weight);
	fprintf(stderr, "%.6000s\nof the %g that match \"%s\", only %g match \"%s\"\n", *others ? others : folded_text,
	        whole, among, part, pattern);
	_fail(file, line);
}

double percent_of(const char *folded_text, const char *pattern)
{
	double total = weight_of(folded_text, "");
	assert_true(total > 0);
	return 100 * weight_of(folded_text, pattern) / total;
}

yajl_val info_of(const char *path)
{
	return json_parse(run_ok("spperf info --json %s", path).out);
}
