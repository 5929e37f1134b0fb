/* Fuzzes the parsers of CPython's line tables. The input is a position, a first line and a table, for each format. */
#include "runtime/python/line_table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	struct cursor input = cursor_over(bytes, size_bytes);
	int32_t position = (int32_t)cursor_fixed(&input, sizeof(int32_t));
	uint32_t first_line = (uint32_t)cursor_fixed(&input, sizeof(uint32_t));
	for (unsigned minor_version = 9; minor_version <= 11; minor_version++)
		FUZZ_CHECK(python_line_at(input, minor_version, first_line, position) <= INT32_MAX);
	return 0;
}
