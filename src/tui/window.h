/* One window of a live recording, analysed for `top`. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/tables/function_table.h"
#include "analysis/tables/span_table.h"
#include "base/array.h"

/* What the functions are taken from. Each is NULL for the default, as in a selection. */
struct focus {
	char *profile;
	char *span;
};

struct focus focus_copy(const struct focus *focus);
void focus_deinit(struct focus *focus);

struct snapshot {
	/* An array: the window as a recording. */
	ARRAY(uint8_t) bytes;
	struct focus focus;
	/* Of the whole window, whatever the focus. NULL only if it cannot be read. */
	struct recording *recording;
	struct span_table *spans;
	/* NULL where `error` says why, as when no span in the window has the focus's name. */
	struct query *query;
	struct function_table *functions;
	struct call_tree *tree;
	struct error *error;
};

/* Takes over the array `bytes`, and the focus. Its error is EFBIG if the catalog would outgrow the limit. */
struct snapshot *snapshot_create(ARRAY(uint8_t) bytes, struct focus focus, size_t catalog_limit_bytes);
void snapshot_free(struct snapshot *snapshot);
