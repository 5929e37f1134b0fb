#include "tui/screen.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/memory.h"

/* How long the rest of a key's sequence is waited for, after its escape. */
#define ESCAPE_DELAY_MS 30

/* Static, since a signal handler needs it. curses cannot be called from there. */
static struct {
	SCREEN *screen;
	struct termios modes;
	char leaving[256];
	volatile sig_atomic_t leaving_length;
} terminal;

void screen_restore(void)
{
	if (terminal.leaving_length && write(STDOUT_FILENO, terminal.leaving, (size_t)terminal.leaving_length) >= 0)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
}

static void restore_and_die(int signal_number)
{
	screen_restore();
	raise(signal_number);
}

static bool kills_by_default(int signal_number)
{
	static const int others[] = { SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH };
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (others[i] == signal_number)
			return false;
	return true;
}

void screen_restore_on_fatal_signals(void)
{
	struct sigaction ours = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND }, present;
	for (int number = 1; number <= SIGRTMAX; number++)
		if (kills_by_default(number) && sigaction(number, NULL, &present) == 0 && present.sa_handler == SIG_DFL)
			sigaction(number, &ours, NULL);
}

/* Without the delay, such as "$<2>", that may end it. */
static int append_capability(int length, const char *name)
{
	const char *text = tigetstr(name) ?: "", *delay = strstr(text, "$<");
	size_t added = delay ? (size_t)(delay - text) : strlen(text);
	if (added > sizeof(terminal.leaving) - (size_t)length)
		return length;
	memcpy(terminal.leaving + length, text, added);
	return length + (int)added;
}

static void prepare_leaving(void)
{
	static const char *const capabilities[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	int length = 0;
	for (size_t i = 0; i < COUNT_OF(capabilities); i++)
		length = append_capability(length, capabilities[i]);
	terminal.leaving_length = length;
}

struct error *screen_open(void)
{
	if (tcgetattr(STDIN_FILENO, &terminal.modes) != 0 || !isatty(STDOUT_FILENO))
		return error_new("top needs a terminal (in a script, use spperf record -d 5s and spperf report)");
	setlocale(LC_CTYPE, "");
	/* These would pin the size. */
	unsetenv("LINES");
	unsetenv("COLUMNS");
	terminal.screen = newterm(NULL, stdout, stdin);
	if (!terminal.screen || !tigetstr("cup")) {
		screen_close();
		return error_new("top cannot draw on a terminal of type '%s' (set TERM to another, such as xterm)",
		                 getenv("TERM") ?: "");
	}
	prepare_leaving();
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	/* Each pair has the number of its colour. */
	if (!*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK && use_default_colors() == OK)
		for (short colour = COLOR_RED; colour <= COLOR_CYAN; colour++)
			init_pair(colour, colour, -1);
	return NULL;
}

void screen_close(void)
{
	if (!terminal.screen)
		return;
	endwin();
	terminal.leaving_length = 0;
	delscreen(TAKE(terminal.screen));
}

bool screen_read_key(struct key_press *key)
{
	int kind = get_wch(&key->code);
	key->is_special = kind == KEY_CODE_YES;
	return kind != ERR;
}

bool screen_is_gone(void)
{
	return poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, 0) > 0;
}
