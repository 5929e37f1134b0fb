#include "tui/view_state.h"

#include <curses.h>
#include <string.h>
#include <unistr.h>
#include <wctype.h>

#include "base/array.h"
#include "base/text.h"
#include "recording/reader.h"

#define ESCAPE 033
#define DELETE 0177

const struct key_help key_helps[] = {
	{ "q", "quit", "Quit" },
	{ "?", "help", "Show this help" },
	{ "p", "pause", "Pause, or go on; so does Space. Recording never pauses" },
	{ "s", "sort", "Sort the active list by its next column" },
	{ "w", "save", "Save the window as a recording" },
	{ "/", "filter", "Show only the functions whose names hold some text" },
	{ "Tab", "next list", "Go to the next list: functions, callers, spans" },
	{ "Enter", "open", "On a caller: select it. On a span: only the functions inside it" },
	{ "Esc", NULL, "Drop the filter and the span" },
	{ "m", NULL, "Measure something else, with --off-cpu, --alloc or several -e" },
	{ "Up Down", NULL, "Move; so do k, j, PgUp, PgDn, Home and End" },
	{ 0 },
};

void board_deinit(struct board *board)
{
	for (size_t i = 0; i < PANE_END; i++)
		pane_deinit(&board->panes[i]);
	snapshot_free(board->snapshot);
	focus_deinit(&board->focus);
	free(board->message);
}

static void list_rows(struct board *board)
{
	struct pane *panes = board->panes;
	pane_list_functions(&panes[PANE_FUNCTIONS], board->snapshot, board->filter);
	pane_list_callers(&panes[PANE_CALLERS], board->snapshot, pane_current(&panes[PANE_FUNCTIONS]));
	pane_list_spans(&panes[PANE_SPANS], board->snapshot);
	if (!arrlen(panes[board->active].rows))
		board->active = PANE_FUNCTIONS;
}

void board_show(struct board *board, struct snapshot *snapshot)
{
	snapshot_free(board->snapshot);
	board->snapshot = snapshot;
	list_rows(board);
}

void board_say(struct board *board, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	free(board->message);
	board->message = text_printable(text, strlen(text));
}

static void set_text(char **field, const char *text)
{
	free(*field);
	*field = copy_string(text);
}

static void type_filter(struct board *board, wint_t character)
{
	uint8_t *filter = (uint8_t *)board->filter;
	size_t length = strlen(board->filter);
	ucs4_t last;
	if (character == '\n' || character == ESCAPE) {
		board->is_typing = false;
		length = character == ESCAPE ? 0 : length;
	} else if (character == DELETE || character == '\b') {
		length = length ? (size_t)(u8_prev(&last, filter + length, filter) - filter) : 0;
	} else if (iswprint(character)) {
		int added = u8_uctomb(filter + length, character, (ptrdiff_t)(sizeof(board->filter) - 1 - length));
		length += (size_t)MAX(added, 0);
	}
	filter[length] = '\0';
}

/* The names that --profile takes for this recording, as an array. */
static ARRAY(const char *) list_profiles(const struct session *session)
{
	ARRAY(const char *) names = NULL;
	for (const struct sample_source *source = session->sources; source < session->sources + session->source_count;
	     source++)
		arrput(names, source->measures_cpu_time ? "cpu" : source->name);
	if (session->features & FEATURE_OFF_CPU) {
		arrput(names, "wall");
		arrput(names, "off-cpu");
		arrput(names, "lock");
	}
	if (session->features & FEATURE_ALLOCATIONS)
		arrput(names, "alloc");
	return names;
}

static enum wish measure_next(struct board *board)
{
	if (!board->snapshot || !board->snapshot->query)
		return WISH_NOTHING;
	AUTO_ARRAY(const char *) names = list_profiles(query_session(board->snapshot->query));
	if (arrlen(names) < 2) {
		board_say(board, "Nothing else is measured (start top with --off-cpu, --alloc or several -e)");
		return WISH_NOTHING;
	}
	const char *current = board->focus.profile ?: query_profile(board->snapshot->query)->name;
	size_t index = 0;
	while (index + 1 < arrlenu(names) && strcmp(names[index], current) != 0)
		index++;
	set_text(&board->focus.profile, names[(index + 1) % arrlenu(names)]);
	return WISH_AIM;
}

/* Callers belong to one function, so the cursor stays on that while they are looked at. */
static void activate_next(struct board *board, size_t step)
{
	do
		board->active = (board->active + step) % PANE_END;
	while (board->active != PANE_FUNCTIONS && !arrlen(board->panes[board->active].rows));
	if (board->active == PANE_CALLERS)
		pane_move(&board->panes[PANE_FUNCTIONS], 0);
}

static enum wish open_row(struct board *board)
{
	const char *name = pane_current(&board->panes[board->active]);
	if (board->active == PANE_SPANS) {
		bool is_same = board->focus.span && strcmp(board->focus.span, name) == 0;
		set_text(&board->focus.span, is_same ? NULL : name);
		pane_move(&board->panes[PANE_SPANS], 0);
		return WISH_AIM;
	}
	if (board->active == PANE_CALLERS) {
		pane_choose(&board->panes[PANE_FUNCTIONS], name);
		board->filter[0] = '\0';
	} else if (arrlen(board->panes[PANE_CALLERS].rows)) {
		activate_next(board, 1);
	}
	return WISH_NOTHING;
}

static enum wish press_character(struct board *board, wint_t character)
{
	switch (character) {
	case 'q':
	case 'Q':
		return WISH_QUIT;
	case 'w':
		return WISH_SAVE;
	case 'p':
	case ' ':
		board->is_paused = !board->is_paused && board->snapshot;
		return WISH_AIM;
	case 'm':
		return measure_next(board);
	case '\n':
		return open_row(board);
	case ESCAPE:
		board->filter[0] = '\0';
		set_text(&board->focus.span, NULL);
		return WISH_AIM;
	case '\t':
		activate_next(board, 1);
		break;
	case 's':
		pane_sort_by_next(&board->panes[board->active]);
		break;
	case 'j':
	case 'k':
		pane_move(&board->panes[board->active], character == 'j' ? 1 : -1);
		break;
	case '/':
		board->is_typing = true;
		board->active = PANE_FUNCTIONS;
		break;
	case '?':
	case 'h':
		board->shows_help = true;
		break;
	default:
		break;
	}
	return WISH_NOTHING;
}

static void press_special(struct board *board, wint_t code)
{
	struct pane *pane = &board->panes[board->active];
	ptrdiff_t page = (ptrdiff_t)MAX(pane->shown_count, 1);
	if (code == KEY_UP || code == KEY_DOWN)
		pane_move(pane, code == KEY_DOWN ? 1 : -1);
	else if (code == KEY_PPAGE || code == KEY_NPAGE)
		pane_move(pane, code == KEY_NPAGE ? page : -page);
	else if (code == KEY_END)
		pane_move(pane, arrlen(pane->rows));
	else if (code == KEY_HOME)
		pane_choose(pane, NULL);
	else if (code == KEY_BTAB)
		activate_next(board, PANE_END - 1);
}

enum wish board_press(struct board *board, struct key key)
{
	if (key.is_special && key.code == KEY_RESIZE)
		return WISH_NOTHING;
	if (key.is_special && (key.code == KEY_ENTER || key.code == KEY_BACKSPACE))
		key = (struct key){ .code = key.code == KEY_ENTER ? '\n' : '\b' };
	set_text(&board->message, NULL);
	enum wish wish = WISH_NOTHING;
	if (board->shows_help)
		board->shows_help = false;
	else if (key.is_special)
		press_special(board, key.code);
	else if (board->is_typing)
		type_filter(board, key.code);
	else
		wish = press_character(board, key.code);
	list_rows(board);
	return wish;
}
