#include "recorder/outputs/rotate.h"

#include "base/clock.h"
#include "base/units.h"
#include "recorder/file_series.h"

/* A catalog grows for as long as its segment lasts, so a long file is divided into segments of at most this length. */
#define SEGMENT_LIMIT_NS (30 * NS_PER_SECOND)

struct rotate_output {
	const struct recorder_listener *listener;
	uint64_t interval_ns;
	uint64_t keep_count;

	/* Used only by the control thread. */
	uint64_t due_ns;
	bool is_requested;

	/* Used by the writer thread until the capture ends. `file` is NULL between two files. */
	struct file_series *series;
	struct recording_file *file;
	uint64_t file_start_ns;
	uint64_t file_bytes;
	uint64_t file_count;
	uint64_t failure_count;
};

static void free_output(void *state)
{
	struct rotate_output *output = state;
	recording_file_free(output->file);
	file_series_free(output->series);
	free(output);
}

static struct error *start(void *state, uint64_t now_ns)
{
	struct rotate_output *output = state;
	output->due_ns = now_ns + output->interval_ns;
	return NULL;
}

static char *describe(const void *state)
{
	const struct rotate_output *output = state;
	return format_string("a new %s every %s, keeping %s", file_series_pattern(output->series),
	                     format_duration(output->interval_ns).text, format_count(output->keep_count).text);
}

static void request_file(void *state)
{
	((struct rotate_output *)state)->is_requested = true;
}

static enum rotation_kind step(void *state, uint64_t now_ns, uint64_t last_rotation_ns)
{
	struct rotate_output *output = state;
	if (now_ns < output->due_ns && !output->is_requested)
		return now_ns - last_rotation_ns >= SEGMENT_LIMIT_NS ? ROTATE_SEGMENT : ROTATE_NONE;
	output->due_ns = next_due_ns(output->due_ns, output->interval_ns, now_ns);
	output->is_requested = false;
	return ROTATE_FILE;
}

static struct error *write_bytes(void *state, const uint8_t *bytes, size_t size_bytes)
{
	struct rotate_output *output = state;
	if (!output->file) {
		TRY(file_series_add(output->series, NULL, 0, &output->file));
		output->file_count++;
	}
	output->file_bytes += size_bytes;
	return recording_file_write(output->file, bytes, size_bytes);
}

static struct error *end_segment(void *state, const struct session *session)
{
	struct rotate_output *output = state;
	if (!output->file_start_ns)
		output->file_start_ns = session->start_ns;
	/* Only a segment that was ended by ROTATE_FILE, or the last one of the run, ends a file. */
	if (!session->ended_cleanly)
		return NULL;
	AUTO(recording_file_free) struct recording_file *file = TAKE(output->file);
	/* Recording continues after a failure, because the next file may succeed. */
	struct error *error = recording_file_finish(file, output->listener);
	if (error)
		listener_message(output->listener, MESSAGE_WARNING, "%s", error_message(error));
	else
		listener_message(output->listener, MESSAGE_INFO, "Wrote %s (%s, %s)", recording_file_path(file),
		                 format_duration(session->end_ns - output->file_start_ns).text,
		                 format_size(output->file_bytes).text);
	output->failure_count += error != NULL;
	error_free(error);
	output->file_start_ns = output->file_bytes = 0;
	return NULL;
}

static struct error *finish(void *state, const struct totals *totals)
{
	struct rotate_output *output = state;
	uint64_t kept = arrlenu(file_series_paths(output->series));
	if (kept < output->file_count)
		listener_message(output->listener, MESSAGE_INFO, "Kept the last %s of %s files (--keep keeps more)",
		                 format_count(kept).text, format_count(output->file_count).text);
	LISTENER_CALL(output->listener, saved_series, totals, file_series_pattern(output->series));
	if (output->failure_count)
		return error_new("%s file%s could not be written whole", format_count(output->failure_count).text,
		                 plural(output->failure_count));
	return NULL;
}

static const struct output_type rotate_output_type = {
	.free = free_output,
	.write = write_bytes,
	.end_segment = end_segment,
	.start = start,
	.describe = describe,
	.request_file = request_file,
	.step = step,
	.finish = finish,
};

struct error *rotate_output_create(const char *path, uint64_t interval_ns, uint64_t keep_count, const struct user *user,
                                   const struct recorder_listener *listener, struct output *out)
{
	struct rotate_output *output = NEW(struct rotate_output);
	*out = (struct output){ &rotate_output_type, output };
	*output = (struct rotate_output){ .listener = listener,
		                          .interval_ns = interval_ns,
		                          .keep_count = keep_count,
		                          .series = file_series_create(path, keep_count, user, listener) };
	return file_series_check(output->series);
}
