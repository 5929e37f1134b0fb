/*
 * A main() that runs a fuzz target once on each file in its arguments, so that seeds can be checked without libFuzzer.
 */
#include "base/cleanup.h"
#include "base/memory.h"
#include "tests/fuzz/fuzz.h"

int main(int count, char **arguments)
{
	if (count < 2) {
		fprintf(stderr, "%s has no seeds\n", arguments[0]);
		return EXIT_FAILURE;
	}
	LLVMFuzzerInitialize(&count, &arguments);
	for (int i = 1; i < count; i++) {
		AUTO(fclose) FILE *file = fopen(arguments[i], "rbe");
		FUZZ_CHECK(file && fseek(file, 0, SEEK_END) == 0);
		size_t size_bytes = (size_t)ftell(file);
		/* The buffer has exactly the input's size, so that the sanitizer sees a read past its end. */
		AUTO_FREE uint8_t *bytes = allocate(MAX(size_bytes, 1), 1);
		FUZZ_CHECK(fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, size_bytes, file) == size_bytes);
		LLVMFuzzerTestOneInput(bytes, size_bytes);
	}
	printf("%s: replayed %d seeds\n", arguments[0], count - 1);
	return EXIT_SUCCESS;
}
