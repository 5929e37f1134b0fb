/* Keeps all of a recording, in one file. */
#include "base/units.h"
#include "cli/record_summary.h"
#include "recorder/outputs/output.h"
#include "recorder/recording_file.h"

struct single_file {
	const char *path;
	struct recording_file *file;
};

static struct error *create(const struct keeping_settings *settings, const struct user *user, void **keeper)
{
	struct single_file *single = *keeper = NEW(struct single_file);
	single->path = settings->output;
	return recording_file_open(single->path, user, &single->file);
}

static void free_single_file(void *keeper)
{
	struct single_file *single = keeper;
	recording_file_free(single->file);
	free(single);
}

static struct error *start(void *keeper, __attribute__((unused)) uint64_t now_ns)
{
	return recording_file_publish(((struct single_file *)keeper)->file);
}

static struct error *write_bytes(void *keeper, const uint8_t *bytes, size_t size_bytes)
{
	return recording_file_write(((struct single_file *)keeper)->file, bytes, size_bytes);
}

static struct error *finish(void *keeper, const struct totals *totals)
{
	struct single_file *single = keeper;
	TRY(recording_file_finish(single->file));
	return report_result(totals, single->path, recording_file_path(single->file),
	                     format_size(totals->written_bytes).text);
}

const struct keeper_type file_keeper = {
	.create = create, .free = free_single_file, .write = write_bytes, .start = start, .finish = finish
};
