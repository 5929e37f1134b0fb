/* Keeps a recording in consecutive numbered files. The newest is written as it goes, like any other recording. */
#include "base/clock.h"
#include "base/units.h"
#include "cli/record_summary.h"
#include "cli/terminal.h"
#include "recorder/file_series.h"
#include "recorder/outputs/output.h"

/* A catalog grows for as long as its segment lasts, so a long file is made of several. */
#define SEGMENT_LIMIT_NS (30 * NS_PER_SECOND)

struct rotation {
	const struct keeping_settings *settings;
	uint64_t due_ns;
	bool is_requested;

	/* These belong to the thread that writes. Between two files, `file` is NULL. */
	struct file_series *series;
	struct recording_file *file;
	uint64_t file_start_ns;
	uint64_t file_bytes;
	uint64_t file_count;
	uint64_t failure_count;
};

static struct error *create(const struct keeping_settings *settings, const struct user *user, void **keeper)
{
	struct rotation *rotation = *keeper = NEW(struct rotation);
	rotation->settings = settings;
	rotation->series = file_series_create(settings->output, settings->keep, user);
	return file_series_check(rotation->series);
}

static void free_rotation(void *keeper)
{
	struct rotation *rotation = keeper;
	recording_file_free(rotation->file);
	file_series_free(rotation->series);
	free(rotation);
}

static struct error *start(void *keeper, uint64_t now_ns)
{
	struct rotation *rotation = keeper;
	rotation->due_ns = now_ns + rotation->settings->rotate_ns;
	return NULL;
}

static char *describe(const void *keeper)
{
	const struct rotation *rotation = keeper;
	return format_string("a new %s every %s, keeping %s", file_series_pattern(rotation->series),
	                     format_duration(rotation->settings->rotate_ns).text,
	                     format_count(rotation->settings->keep).text);
}

static void request(void *keeper)
{
	((struct rotation *)keeper)->is_requested = true;
}

static enum rotation_kind step(void *keeper, uint64_t now_ns, uint64_t last_cut_ns)
{
	struct rotation *rotation = keeper;
	if (now_ns < rotation->due_ns && !rotation->is_requested)
		return now_ns - last_cut_ns >= SEGMENT_LIMIT_NS ? ROTATE_SEGMENT : ROTATE_NONE;
	rotation->due_ns = next_due_ns(rotation->due_ns, rotation->settings->rotate_ns, now_ns);
	rotation->is_requested = false;
	return ROTATE_FILE;
}

static struct error *write_bytes(void *keeper, const uint8_t *bytes, size_t size_bytes)
{
	struct rotation *rotation = keeper;
	if (!rotation->file) {
		TRY(file_series_add(rotation->series, NULL, 0, &rotation->file));
		rotation->file_count++;
	}
	rotation->file_bytes += size_bytes;
	return recording_file_write(rotation->file, bytes, size_bytes);
}

static struct error *end_segment(void *keeper, const struct session *session)
{
	struct rotation *rotation = keeper;
	if (!rotation->file_start_ns)
		rotation->file_start_ns = session->start_ns;
	if (!session->ended_cleanly)
		return NULL;
	AUTO(recording_file_free) struct recording_file *file = TAKE(rotation->file);
	/* The next file may fare better, so the recording goes on. */
	struct error *error = recording_file_finish(file);
	if (error)
		print_warning("%s", error_message(error));
	else
		print_line("Wrote %s (%s, %s)", recording_file_path(file),
		           format_duration(session->end_ns - rotation->file_start_ns).text,
		           format_size(rotation->file_bytes).text);
	rotation->failure_count += error != NULL;
	error_free(error);
	rotation->file_start_ns = rotation->file_bytes = 0;
	return NULL;
}

static struct error *finish(void *keeper, const struct totals *totals)
{
	struct rotation *rotation = keeper;
	uint64_t kept = arrlenu(file_series_paths(rotation->series));
	if (kept < rotation->file_count)
		print_line("Kept the last %s of %s files (--keep keeps more)", format_count(kept).text,
		           format_count(rotation->file_count).text);
	print_next_steps(totals, file_series_pattern(rotation->series));
	if (rotation->failure_count)
		return error_new("%s file%s could not be written whole", format_count(rotation->failure_count).text,
		                 plural(rotation->failure_count));
	return NULL;
}

const struct keeper_type rotating_keeper = {
	.create = create,
	.free = free_rotation,
	.write = write_bytes,
	.end_segment = end_segment,
	.start = start,
	.describe = describe,
	.request = request,
	.step = step,
	.finish = finish,
};
