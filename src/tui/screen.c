#include "tui/screen.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/memory.h"

/* How long curses waits after an escape character for the rest of a key's sequence. */
#define ESCAPE_DELAY_MS 30

/*
 * This is static because a signal handler needs it. A handler cannot call curses, so the escape sequence that restores
 * the terminal is prepared in advance.
 */
static struct {
	SCREEN *screen;
	struct termios modes;
	char restore_sequence[256];
	volatile sig_atomic_t restore_length;
} terminal;

void screen_restore(void)
{
	if (terminal.restore_length &&
	    write(STDOUT_FILENO, terminal.restore_sequence, (size_t)terminal.restore_length) >= 0)
		tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
}

static void restore_and_die(int signal_number)
{
	screen_restore();
	raise(signal_number);
}

static bool kills_by_default(int signal_number)
{
	static const int harmless[] = { SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH };
	for (size_t i = 0; i < COUNT_OF(harmless); i++)
		if (harmless[i] == signal_number)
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

/*
 * Appends a terminfo string to the restore sequence, without any trailing delay such as "$<2>". Returns the new length.
 */
static int append_capability(int length, const char *name)
{
	const char *text = tigetstr(name) ?: "", *delay = strstr(text, "$<");
	size_t added = delay ? (size_t)(delay - text) : strlen(text);
	if (added > sizeof(terminal.restore_sequence) - (size_t)length)
		return length;
	memcpy(terminal.restore_sequence + length, text, added);
	return length + (int)added;
}

static void prepare_restore_sequence(void)
{
	static const char *const capabilities[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	int length = 0;
	for (size_t i = 0; i < COUNT_OF(capabilities); i++)
		length = append_capability(length, capabilities[i]);
	terminal.restore_length = length;
}

struct error *screen_open(void)
{
	if (tcgetattr(STDIN_FILENO, &terminal.modes) != 0 || !isatty(STDOUT_FILENO))
		return error_new("top needs a terminal (in a script, use spperf record -d 5s and spperf report)");
	setlocale(LC_CTYPE, "");
	/* If these variables are set, curses uses them and ignores the real size of the terminal. */
	unsetenv("LINES");
	unsetenv("COLUMNS");
	terminal.screen = newterm(NULL, stdout, stdin);
	if (!terminal.screen || !tigetstr("cup")) {
		screen_close();
		return error_new("top cannot draw on a terminal of type '%s' (set TERM to another, such as xterm)",
		                 getenv("TERM") ?: "");
	}
	prepare_restore_sequence();
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	/* Colour pair N is colour N on the default background. */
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
	terminal.restore_length = 0;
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
