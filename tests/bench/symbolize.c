/* What it takes to name one address in every function of each given binary or debug file. */
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/text.h"
#include "binary/functions.h"
#include "tests/support/binaries.h"
#include "tests/support/figures.h"

#define RUN_COUNT 3
#define TARGET_SECONDS 10

static void name_all_functions(const char *path)
{
	AUTO(binary_free) struct binary *binary = open_binary(path);
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	AUTO(symbols_free) struct symbols *symbols = symbols_create(search, binary, path, NULL);
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(binary);
	FOR_EACH(function, functions)
		symbols_resolve(symbols, function->address + function->size_bytes / 2);
}

/* In a process of its own, so that the peak of memory is this run's. */
static struct rusage measure(const char *path)
{
	fflush(NULL);
	pid_t pid = fork();
	if (pid == 0) {
		name_all_functions(path);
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
		expect_at_most("naming takes seconds", report_figure(text_of("%s, CPU time", name), seconds, "s"),
		               TARGET_SECONDS);
	}
	assert_targets_held();
	return 0;
}
