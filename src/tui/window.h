/* A window is the last few seconds of a live recording. This module analyses one into the tables that `top` shows. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/tables/function_table.h"
#include "analysis/tables/span_table.h"
#include "base/array.h"

/*
 * Selects the samples that the function tables are built from, as --profile, --span and --tag do. NULL means the
 * default.
 */
struct top_filter {
	char *profile;
	char *span;
	char *route;
};

struct top_filter top_filter_copy(const struct top_filter *filter);
void top_filter_deinit(struct top_filter *filter);

struct top_window {
	/* The window's content, as a complete recording. */
	ARRAY(uint8_t) bytes;
	struct top_filter filter;
	/* These two cover the whole window, whatever the filter. They are NULL only if the window cannot be read. */
	struct recording *recording;
	struct span_table *spans;
	/*
	 * These three follow the filter. They may be NULL if `error` is set, such as when the window has no span of
	 * that name.
	 */
	struct query *query;
	struct function_table *functions;
	struct call_tree *tree;
	struct error *error;
};

/*
 * Analyses `bytes`, and takes ownership of them and of the filter. A failure is stored in the result's `error`, whose
 * errno is EFBIG if the catalog would exceed the limit.
 */
struct top_window *top_window_create(ARRAY(uint8_t) bytes, struct top_filter filter, size_t catalog_limit_bytes,
                                     bool shows_interpreter_frames);
void top_window_free(struct top_window *window);
