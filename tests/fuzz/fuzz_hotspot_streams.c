/* Fuzzes the decoders of HotSpot's compressed streams, names and instructions. Each of them gets the whole input. */
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "runtime/hotspot/frame_shape.h"
#include "runtime/hotspot/java_names.h"
#include "runtime/hotspot/streams.h"
#include "tests/fuzz/fuzz.h"

enum {
	LIMIT = 16
};

static void decode_streams(struct vm_stream stream, uint32_t position)
{
	struct vm_scope scopes[LIMIT];
	struct vm_field fields[LIMIT];
	vm_stream_find_line(stream, position);
	FUZZ_CHECK(vm_stream_read_scopes(stream, position, scopes, LIMIT) <= LIMIT);
	FUZZ_CHECK(vm_stream_read_fields(stream, fields, LIMIT) <= LIMIT);
}

static void decode_names(const uint8_t *bytes, size_t size_bytes)
{
	AUTO_FREE char *text = memcpy(NEW_ARRAY(char, size_bytes + 1), bytes, size_bytes);
	AUTO_FREE char *class_name = java_class_name(text);
	FUZZ_CHECK(!strchr(class_name, '/'));
	free(java_parameters(text));
	free(java_source_path(text, "A.java"));
	free(java_string_text(bytes, size_bytes, true));
	AUTO_FREE char *latin1 = java_string_text(bytes, size_bytes, false);
	FUZZ_CHECK(strlen(latin1) >= size_bytes);
}

static void decode_instructions(const uint8_t *bytes, size_t size_bytes)
{
	struct code_window window = { 0 };
	memcpy(window.bytes, bytes, MIN(size_bytes, sizeof(window.bytes)));
	FUZZ_CHECK(compiled_frame_shape(&window) <= SHAPE_ALLOCATED);
	interpreted_frame_shape(&window);
	window_follows_call(&window);
	window_sets_frame_pointer(&window);
	FUZZ_CHECK(find_interpreted_frame_start(bytes, size_bytes) <= size_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	if (!size_bytes)
		return 0;
	decode_streams(vm_stream_over(bytes, size_bytes, 17), *bytes);
	decode_streams(vm_stream_over(bytes, size_bytes, 21), *bytes);
	decode_names(bytes, size_bytes);
	decode_instructions(bytes, size_bytes);
	return 0;
}
