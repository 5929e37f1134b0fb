#include "runtime/host.h"

#include "model/language.h"

/* These bound the time that one stack can take, whatever the target's memory holds. */
#define STACK_READ_LIMIT 200000
#define STACK_READ_LIMIT_BYTES ((size_t)256 << 20)

void runtime_host_start_stack(struct runtime_host *host)
{
	struct stack_changes *changes = &host->changes;
	ARRAY_CLEAR(changes->added);
	ARRAY_CLEAR(changes->dropped);
	free(changes->thread_name);
	free(changes->lock_name);
	*changes = (struct stack_changes){ .added = changes->added,
		                           .dropped = changes->dropped,
		                           .truncated_index = SIZE_MAX };
	host->read_count = host->read_bytes = 0;
}

void runtime_host_deinit(struct runtime_host *host)
{
	runtime_host_start_stack(host);
	arrfree(host->changes.added);
	arrfree(host->changes.dropped);
	notices_clear(&host->notices);
}

void runtime_read_ranges(struct runtime_host *host, struct memory_range *ranges, size_t count)
{
	host->read_count += count;
	for (size_t i = 0; i < count; i++) {
		ranges[i].is_read = false;
		host->read_bytes += ranges[i].size_bytes;
	}
	if (count && host->read_count <= STACK_READ_LIMIT && host->read_bytes <= STACK_READ_LIMIT_BYTES)
		host->reader.read(host->reader.context, ranges, count);
	for (size_t i = 0; i < count; i++)
		if (!ranges[i].is_read && ranges[i].size_bytes)
			memset(ranges[i].to, 0, ranges[i].size_bytes);
}

bool runtime_read(struct runtime_host *host, uint64_t address, void *to, size_t size_bytes)
{
	struct memory_range range = { .address = address, .to = to, .size_bytes = size_bytes };
	runtime_read_ranges(host, &range, 1);
	return range.is_read;
}

uint64_t runtime_read_number(struct runtime_host *host, uint64_t address, size_t size_bytes)
{
	uint64_t value = 0;
	runtime_read(host, address, &value, MIN(size_bytes, sizeof(value)));
	return value;
}

named_frame runtime_name_frame(struct runtime_host *host, const struct source_frame *frame, named_frame inlined_into)
{
	return frame_names_add(host->names, frame, inlined_into);
}

named_frame runtime_name_state(struct runtime_host *host, const char *name)
{
	return runtime_name_frame(host, &(struct source_frame){ .function = name }, 0);
}

void runtime_add_frame(struct runtime_host *host, size_t native_index, named_frame frame)
{
	if (!frame) {
		host->changes.has_unknown_frame = true;
		frame = host->unknown_frame = host->unknown_frame ?: runtime_name_state(host, FRAME_UNKNOWN_FUNCTION);
	}
	arrput(host->changes.added, ((struct added_frame){ native_index, frame }));
}

void runtime_drop_native_frame(struct runtime_host *host, size_t native_index)
{
	arrput(host->changes.dropped, native_index);
}

void runtime_truncate_stack(struct runtime_host *host, size_t native_index)
{
	host->changes.truncated_index = MIN(host->changes.truncated_index, native_index);
}

static void replace_text(char **text, const char *replacement)
{
	free(*text);
	*text = copy_string(replacement);
}

void runtime_name_thread(struct runtime_host *host, const char *name)
{
	replace_text(&host->changes.thread_name, name);
}

void runtime_note_lock_wait(struct runtime_host *host, const char *name)
{
	host->changes.waits_for_lock = true;
	replace_text(&host->changes.lock_name, name);
}

void runtime_notice(struct runtime_host *host, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	notices_add(&host->notices, "%s", text);
}
