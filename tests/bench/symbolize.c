/*
 * usage: symbolize FILE...
 *
 * Measures the CPU time and memory that it takes to symbolize one address in every function of each given binary or
 * debug file. It fails if a file misses the goal. `make bench-symbols` runs it.
 */
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/text.h"
#include "binary/functions.h"
#include "tests/support/binaries.h"
#include "tests/support/figures.h"

#define RUN_COUNT 3
#define GOAL_SECONDS 10

static void symbolize_all_functions(const char *path)
{
	AUTO(binary_free) struct binary *binary = open_binary(path);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, path, NULL);
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(binary);
	FOR_EACH(function, functions)
		symbols_resolve(symbols, function->address + function->size_bytes / 2);
}

/* Symbolizes in a child process, so that each run has its own peak memory. */
static struct rusage measure(const char *path)
{
	fflush(NULL);
	pid_t pid = fork();
	if (pid == 0) {
		symbolize_all_functions(path);
		_exit(0);
	}
	int status = -1;
	struct rusage usage;
	wait4(pid, &status, 0, &usage);
	assert_int_equal(status, 0);
	return usage;
}

int main(int argument_count, char **arguments)
{
	install_signal_handlers();
	for (int i = 1; i < argument_count; i++) {
		AUTO_ARRAY(double) seconds = NULL;
		AUTO_ARRAY(double) mebibytes = NULL;
		for (int run = 0; run < RUN_COUNT; run++) {
			struct rusage usage = measure(arguments[i]);
			struct timeval total;
			timeradd(&usage.ru_utime, &usage.ru_stime, &total);
			arrput(seconds, total.tv_sec + total.tv_usec / 1e6);
			arrput(mebibytes, usage.ru_maxrss / 1024.0);
		}
		const char *name = path_basename(arguments[i]);
		report_figure(text_of("%s, memory", name), mebibytes, "MiB");
		expect_at_most("seconds to symbolize", report_figure(text_of("%s, CPU time", name), seconds, "s"),
		               GOAL_SECONDS);
	}
	assert_goals_met();
	return 0;
}
