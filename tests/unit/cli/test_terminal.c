#include <fcntl.h>
#include <pty.h>

#include "cli/terminal.h"
#include "tests/support/testing.h"

/* Returns what `draw` writes to stderr, which is either a terminal of 12 columns or a pipe. */
static const char *drawn_by(void (*draw)(void), bool on_terminal)
{
	int ends[2];
	assert_int_equal(on_terminal ? openpty(&ends[0], &ends[1], NULL, NULL, &(struct winsize){ .ws_col = 12 })
	                             : pipe(ends),
	                 0);
	setenv("TERM", "xterm", 1);
	unsetenv("COLUMNS");
	AUTO_CLOSE int saved = dup(STDERR_FILENO);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	draw();
	dup2(saved, STDERR_FILENO);

	AUTO(fclose) FILE *screen = fdopen(ends[0], "r");
	char text[256];
	return text_of("%.*s", (int)fread(text, 1, sizeof(text), screen), text);
}

static void quick_step(void)
{
	struct progress progress = progress_begin("Read");
	progress.next_draw_ns = UINT64_MAX;
	progress_update(&progress, 0.5);
	progress_update(&progress, 1);
}

static void slow_step(void)
{
	struct progress progress = progress_begin("Read");
	progress.next_draw_ns = 0;
	progress_update(&progress, 0.5);
	progress_update(&progress, 1);
}

static void wide_status(void)
{
	print_status("\n日本語の名前です");
}

TEST(progress_shows_only_for_a_slow_step_on_a_terminal_and_is_then_erased)
{
	assert_string_equal(drawn_by(slow_step, true), "\r\033[KRead... 50%\r\033[K");
	assert_string_equal(drawn_by(quick_step, true), "");
	assert_string_equal(drawn_by(slow_step, false), "");
}

TEST(a_status_is_made_printable_and_truncated_by_columns)
{
	assert_string_equal(drawn_by(wide_status, true), "\r\033[K\\n日本語の");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(progress_shows_only_for_a_slow_step_on_a_terminal_and_is_then_erased),
		cmocka_unit_test(a_status_is_made_printable_and_truncated_by_columns),
	};
	return RUN_TESTS(tests);
}
