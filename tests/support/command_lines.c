#include "tests/support/command_lines.h"

#include <stdio.h>

#include "recording/reader.h"
#include "tests/support/profile.h"

const char *thread_command_lines(const char *path)
{
	AUTO(recording_free) struct recording *recording = NULL;
	assert_ok(recording_open(&path, 1, &recording));
	const struct catalog *catalog = recording_catalog(recording);
	const char *text = "\n";
	for (thread_id id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (thread->pid)
			text = text_of("%s%s: %s\n", text, catalog_thread_name(catalog, id),
			               catalog_string(catalog, thread->command_line));
	}
	return text;
}

static void write_options(FILE *out, const char *prefix, unsigned count)
{
	for (unsigned i = 1; i <= count; i++)
		fprintf(out, " %s%u", prefix, i);
}

/* The paths are absolute, because the guests' shell would otherwise run its own commands without an exec. */
static const char *write_script(void)
{
	const char *path = scratch_path("brief.sh");
	FILE *out = fopen(path, "w");
	assert_non_null(out);
	fputs("(exit 0)\n/bin/sh -c \"exec /bin/sh -c 'exec /bin/true short'\"\n/bin/true", out);
	write_options(out, "", 300);
	fputs(" medium\n/bin/true", out);
	write_options(out, "-I", 5000);
	fputs(" last.c", out);
	write_options(out, "-D", 1000);
	fputs("\nexit 0\n", out);
	fclose(out);
	return path;
}

/* Every program has a row, even without a sample, because its end is an event. */
void check_command_lines_of_brief_programs(void)
{
	const char *script = write_script();
	const char *lines = thread_command_lines(record("-- sh %s", script));
	const char *shell = text_of("\nsh: sh %s\n", script);
	assert_contains(lines, shell);
	assert_contains(strstr(lines, shell) + 1, shell);
	assert_contains(lines, ": /bin/sh -c exec /bin/sh -c 'exec /bin/true short'\n");
	assert_contains(lines, ": /bin/sh -c exec /bin/true short\n");
	assert_contains(lines, "\ntrue: /bin/true short\n");
	assert_contains(lines, " 299 300 medium\n");
	assert_contains(lines, "\ntrue: /bin/true -I1 -I2 ");
	assert_contains(lines, " … last.c … ");
	assert_contains(lines, " -D999 -D1000\n");
	/* The one exception is the end of spperf's own child, which was not a target before its exec. */
	const char *exception = strstr(lines, ": \n");
	assert_lacks(exception ? exception + 1 : lines, ": \n");
}
