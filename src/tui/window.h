/* One window of a live recording, analysed for `top`. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/tables/function_table.h"
#include "analysis/tables/span_table.h"
#include "base/array.h"

/* What the functions are taken from. Each is NULL for the default, as in a selection. */
struct top_filter {
	char *profile;
	char *span;
};

struct top_filter top_filter_copy(const struct top_filter *filter);
void top_filter_deinit(struct top_filter *filter);

struct top_window {
	/* An array: the window as a recording. */
	ARRAY(uint8_t) bytes;
	struct top_filter filter;
	/* Of the whole window, whatever the filter. NULL only if it cannot be read. */
	struct recording *recording;
	struct span_table *spans;
	/* NULL where `error` says why, as when no span in the window has the filter's name. */
	struct query *query;
	struct function_table *functions;
	struct call_tree *tree;
	struct error *error;
};

/* Takes over the array `bytes`, and the filter. Its error is EFBIG if the catalog would outgrow the limit. */
struct top_window *top_window_create(ARRAY(uint8_t) bytes, struct top_filter filter, size_t catalog_limit_bytes);
void top_window_free(struct top_window *window);
