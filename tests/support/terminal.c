#include "tests/support/terminal.h"

#include <poll.h>
#include <pty.h>
#include <sys/wait.h>

#define TIMEOUT_MS 60000

struct terminal terminal_start(unsigned short columns, const char *format, ...)
{
	const char *command = keep(FORMAT_ARGUMENTS(format));
	const char *path = text_of("%s:%s", built_path(""), getenv("PATH"));
	struct terminal terminal = { .screen = "" };
	terminal.pid = forkpty(&terminal.fd, NULL, NULL, &(struct winsize){ .ws_row = 50, .ws_col = columns });
	assert_true(terminal.pid >= 0);
	if (terminal.pid == 0) {
		setenv("PATH", path, 1);
		setenv("TERM", "xterm", 1);
		unsetenv("NO_COLOR");
		unsetenv("COLUMNS");
		execl("/bin/sh", "sh", "-c", command, (char *)NULL);
		_exit(127);
	}
	return terminal;
}

void terminal_type(const struct terminal *terminal, const char *keys)
{
	assert_int_equal(write(terminal->fd, keys, strlen(keys)), strlen(keys));
}

/* Appends the next output to `screen`. Returns false once the command has ended. */
static bool read_more(struct terminal *terminal)
{
	if (poll(&(struct pollfd){ .fd = terminal->fd, .events = POLLIN }, 1, TIMEOUT_MS) != 1)
		fail_msg("nothing more came after:\n%s", terminal->screen);
	char bytes[4096];
	ssize_t size_bytes = read(terminal->fd, bytes, sizeof(bytes));
	if (size_bytes > 0)
		terminal->screen = text_of("%s%.*s", terminal->screen, (int)size_bytes, bytes);
	return size_bytes > 0;
}

const char *terminal_await(struct terminal *terminal, const char *text)
{
	while (!strstr(terminal->screen + terminal->seen, text)) {
		if (!read_more(terminal))
			fail_msg("it ended without '%s', after:\n%s", text, terminal->screen);
	}
	const char *start = terminal->screen + terminal->seen;
	int length = (int)(strstr(start, text) - start);
	terminal->seen += length + strlen(text);
	return text_of("%.*s", length, start);
}

const char *terminal_finish(struct terminal *terminal)
{
	while (read_more(terminal))
		continue;
	close(terminal->fd);
	waitpid(terminal->pid, NULL, 0);
	return terminal->screen;
}
