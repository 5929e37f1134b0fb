#include "tui/window.h"

#include "base/array.h"
#include "recording/reader.h"

struct focus focus_copy(const struct focus *focus)
{
	return (struct focus){ copy_string(focus->profile), copy_string(focus->span) };
}

void focus_deinit(struct focus *focus)
{
	free(focus->profile);
	free(focus->span);
}

static struct error *analyse(struct snapshot *snapshot, size_t catalog_limit_bytes)
{
	TRY(recording_open_bytes_within("the window", snapshot->bytes, arrlenu(snapshot->bytes), catalog_limit_bytes,
	                                &snapshot->recording));
	AUTO(query_free) struct query *everything = NULL;
	TRY(query_create(snapshot->recording, &(struct selection){ 0 }, &everything));
	TRY(span_table_of_query(everything, (struct span_table_options){ 0 }, &snapshot->spans));

	struct selection selection = { .profile = snapshot->focus.profile, .span = snapshot->focus.span };
	TRY(query_create(snapshot->recording, &selection, &snapshot->query));
	TRY(function_table_of_query(snapshot->query, BY_FUNCTION, &snapshot->functions));
	return call_tree_of_query(snapshot->query, false, &snapshot->tree);
}

struct snapshot *snapshot_create(ARRAY(uint8_t) bytes, struct focus focus, size_t catalog_limit_bytes)
{
	struct snapshot *snapshot = NEW(struct snapshot);
	snapshot->bytes = bytes;
	snapshot->focus = focus;
	snapshot->error = analyse(snapshot, catalog_limit_bytes);
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	cleanup_call_tree_free(&snapshot->tree);
	cleanup_function_table_free(&snapshot->functions);
	query_free(snapshot->query);
	span_table_free(snapshot->spans);
	recording_free(snapshot->recording);
	error_free(snapshot->error);
	focus_deinit(&snapshot->focus);
	arrfree(snapshot->bytes);
	free(snapshot);
}
