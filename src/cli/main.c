/* The program's entry point: installs the process-wide handlers, runs one command, and prints its error. */
#include <fcntl.h>
#include <string.h>

#include "binary/demangle.h"
#include "binary/elf/mapped_file.h"
#include "cli/command_table.h"
#include "cli/complete.h"
#include "cli/help.h"
#include "cli/manual.h"
#include "cli/out_of_memory.h"
#include "cli/output.h"
#include "cli/terminal.h"
#include "tui/screen.h"

#define EXIT_USAGE 2

/* Whether `word` is `name`, `--name` or the short option. */
static bool names_command(const char *word, const char *name, const char *short_option)
{
	return strcmp(word + (strncmp(word, "--", 2) == 0 ? 2 : 0), name) == 0 || strcmp(word, short_option) == 0;
}

static struct error *show_help(const char *topic)
{
	if (!topic || names_command(topic, "help", "-h"))
		print_overview(stdout);
	else if (command_find(topic))
		print_command_help(stdout, command_find(topic));
	else
		return command_unknown(topic);
	return NULL;
}

static struct error *run_command(const struct command *command, char **arguments, int *exit_status)
{
	struct invocation invocation;
	struct error *error = invocation_parse(&invocation, command, arguments);
	if (!error && invocation.wants_help)
		print_command_help(stdout, command);
	else if (!error)
		error = command->run(&invocation);
	*exit_status = invocation.exit_status;
	invocation_deinit(&invocation);
	return error;
}

/* Runs the hidden commands that shell completion, the build and spperf itself use. They may change at any time. */
static struct error *run_internal(const char *name, const char *argument)
{
	if (strcmp(name, "__manual") == 0 && argument)
		return write_manual_pages(argument);
	if (strcmp(name, "__await") == 0 && argument)
		out_of_memory_await_command((pid_t)strtol(argument, NULL, 10));
	if (strcmp(name, "__complete") == 0 && argument)
		print_completions(stdout, argument);
	else if (strcmp(name, "__reference") == 0)
		print_reference(stdout);
	else
		return command_unknown(name);
	return NULL;
}

static struct error *dispatch(char **arguments, int *exit_status)
{
	const char *name = arguments[0];
	if (names_command(name, "help", "-h"))
		return show_help(arguments[1]);
	if (names_command(name, "version", "-V")) {
		puts("spperf " SPPERF_VERSION);
		return NULL;
	}
	const struct command *command = command_find(name);
	return command ? run_command(command, arguments, exit_status) : run_internal(name, arguments[1]);
}

/*
 * Opens /dev/null in place of a closed stdin, stdout or stderr. Otherwise the next file that we open would get that
 * descriptor, and receive the output that was meant for the terminal.
 */
static void reserve_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			return;
	}
}

int main(int count, char **arguments)
{
	reserve_standard_fds();
	out_of_memory_install_handler();
	/* `top` catches only the signals that have no handler, so for SIGBUS this handler must restore the terminal. */
	mapped_file_install_handler(screen_restore);
	demangle_install_handler();
	if (count < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	int exit_status = EXIT_SUCCESS;
	struct error *error = dispatch(arguments + 1, &exit_status) ?: flush_stream(stdout, "to standard output");
	/* EPIPE is not a failure: it means that the reader of our output, such as `head`, has all that it wants. */
	if (error && error_errno(error) != EPIPE) {
		print_notice("%s", error_message(error));
		exit_status = error_is_usage(error) ? EXIT_USAGE : EXIT_FAILURE;
	}
	error_free(error);
	return exit_status;
}
