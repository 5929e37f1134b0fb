/* The input is a Go function table (.gopclntab). It also serves as the data that the FUNCDATA offsets refer to. */
#include "base/array.h"
#include "binary/elf/go_table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	struct go_table *table = go_table_from_bytes(cursor_over(bytes, size_bytes), 0, cursor_over(bytes, size_bytes));
	for (uint64_t address = 0; table && address < 96; address += 5) {
		AUTO_ARRAY(struct source_frame) frames = NULL;
		FUZZ_CHECK(go_table_resolve(table, address, &frames) == (arrlen(frames) > 0));
		FOR_EACH(frame, frames)
			FUZZ_CHECK(strlen(frame->function) > 0 && (!frame->file || strlen(frame->file) > 0));
		struct go_frame frame;
		FUZZ_CHECK(!go_table_frame(table, address, &frame) || strlen(frame.name) > 0);
	}
	go_table_free(table);
	return 0;
}
