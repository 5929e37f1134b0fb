#include "tui/top.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "recording/layout.h"
#include "tui/draw.h"
#include "tui/screen.h"

/* The longest step, and so the longest time that a finished analysis waits to be drawn. */
#define STEP_NS (40 * NS_PER_MS)

/* The first rotation comes after at most this long, so that the screen does not stay empty for a whole interval. */
#define FIRST_ROTATION_NS (400 * NS_PER_MS)

struct top {
	const struct top_recording *recording;
	struct top_worker *worker;
	struct view_state view;
	size_t notices_shown;
	bool has_user_quit;
};

static struct error *write_window(const struct top_recording *recording, const struct top_window *window,
                                  const char **path)
{
	struct backlog_part segments = { 0 };
	put_bytes(&segments.bytes, window->bytes + sizeof(struct file_header),
	          arrlenu(window->bytes) - sizeof(struct file_header));
	struct error *error = recording->save(recording->context, &segments, path);
	arrfree(segments.bytes);
	return error;
}

static void save_window(struct top *top)
{
	const struct top_window *window = top->view.window;
	if (!window) {
		view_state_set_message(&top->view, "Not saved: there is no window yet");
		return;
	}
	const char *path;
	struct error *error = write_window(top->recording, window, &path);
	if (error)
		view_state_set_message(&top->view, "Not saved: %s", error_message(error));
	else
		view_state_set_message(&top->view, "Saved %s (%s)", path, format_size(arrlenu(window->bytes)).text);
	error_free(error);
}

/* Handles the keys that are waiting. Returns whether there were any. */
static bool handle_keys(struct top *top)
{
	struct view_state *view = &top->view;
	bool has_changed = false;
	for (struct key_press key; !top->has_user_quit && screen_read_key(&key); has_changed = true) {
		enum key_action action = view_state_handle_key(view, key);
		top->has_user_quit = action == ACTION_QUIT;
		if (action == ACTION_SAVE)
			save_window(top);
		if (action == ACTION_SET_FILTER)
			top_worker_set_filter(top->worker, &view->filter, view->is_paused ? view->window : NULL);
	}
	return has_changed;
}

/* Shows the worker's next notice and its newest window. Returns whether it had either. */
static bool poll_worker(struct top *top)
{
	const char *notice = top_worker_notice(top->worker, top->notices_shown);
	if (notice) {
		top->notices_shown++;
		view_state_set_message(&top->view, "%s", notice);
	}
	struct top_window *window = top_worker_take_window(top->worker);
	if (window)
		view_state_set_window(&top->view, window);
	return notice || window;
}

static struct error *run_loop(struct top *top, uint64_t interval_ns)
{
	const struct top_recording *recording = top->recording;
	uint64_t rotation_ns = monotonic_ns() + MIN(interval_ns, FIRST_ROTATION_NS);
	for (bool has_changed = true; !top->has_user_quit && !screen_is_gone();) {
		if (has_changed)
			draw_view(&top->view);
		enum top_event event;
		uint64_t now_ns = monotonic_ns(), timeout_ns = MIN(MAX(rotation_ns, now_ns) - now_ns, STEP_NS);
		TRY(recording->step(recording->context, STDIN_FILENO, timeout_ns, &event));
		if (event == TOP_EVENT_END)
			break;
		if (event == TOP_EVENT_SAVE)
			save_window(top);
		if (monotonic_ns() >= rotation_ns) {
			rotation_ns = monotonic_ns() + interval_ns;
			recording->rotate(recording->context);
		}
		has_changed = handle_keys(top);
		has_changed |= poll_worker(top) || event == TOP_EVENT_SAVE;
	}
	return NULL;
}

struct error *top_run(const struct top_recording *recording, struct top_worker *worker, uint64_t interval_ns,
                      bool *has_user_quit)
{
	AUTO_FREE char *target = text_printable(recording->target, strlen(recording->target));
	struct top top = { .recording = recording, .worker = worker, .view = { .target = target } };
	view_state_set_window(&top.view, NULL);
	struct error *error = run_loop(&top, interval_ns);
	*has_user_quit = top.has_user_quit;
	view_state_deinit(&top.view);
	return error;
}
