#include "tui/window.h"

#include "base/array.h"
#include "query/interpreter_frames.h"
#include "recording/reader.h"

struct top_filter top_filter_copy(const struct top_filter *filter)
{
	return (struct top_filter){ copy_string(filter->profile), copy_string(filter->span),
		                    copy_string(filter->route) };
}

void top_filter_deinit(struct top_filter *filter)
{
	free(filter->profile);
	free(filter->span);
	free(filter->route);
}

static struct error *analyse(struct top_window *window, size_t catalog_limit_bytes, bool shows_interpreter_frames)
{
	TRY(recording_open_bytes_within("the window", window->bytes, arrlenu(window->bytes), catalog_limit_bytes,
	                                &window->recording));
	if (!shows_interpreter_frames)
		fold_interpreter_frames(window->recording);
	AUTO(query_free) struct query *everything = NULL;
	TRY(query_create(window->recording, &(struct selection){ 0 }, &everything));
	TRY(span_table_of_query(everything, (struct span_table_options){ .with_routes = true }, &window->spans));

	struct selection selection = { .profile = window->filter.profile,
		                       .span = window->filter.span,
		                       .tag = window->filter.route };
	TRY(query_create(window->recording, &selection, &window->query));
	TRY(function_table_of_query(window->query, BY_FUNCTION, &window->functions));
	return call_tree_of_query(window->query, false, &window->tree);
}

struct top_window *top_window_create(ARRAY(uint8_t) bytes, struct top_filter filter, size_t catalog_limit_bytes,
                                     bool shows_interpreter_frames)
{
	struct top_window *window = NEW(struct top_window);
	window->bytes = bytes;
	window->filter = filter;
	window->error = analyse(window, catalog_limit_bytes, shows_interpreter_frames);
	return window;
}

void top_window_free(struct top_window *window)
{
	if (!window)
		return;
	cleanup_call_tree_free(&window->tree);
	cleanup_function_table_free(&window->functions);
	query_free(window->query);
	span_table_free(window->spans);
	recording_free(window->recording);
	error_free(window->error);
	top_filter_deinit(&window->filter);
	arrfree(window->bytes);
	free(window);
}
