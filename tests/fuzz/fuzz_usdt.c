/* The input is an ELF file with USDT notes. Any other input is parsed as the text of a probe's arguments. */
#include "base/array.h"
#include "binary/elf/usdt.h"
#include "tests/fuzz/fuzz.h"

static void parse_arguments(const char *arguments)
{
	size_t count = MIN(usdt_count_arguments(arguments), USDT_ARGUMENT_LIMIT);
	for (size_t i = 0; i < 2 * (count + 1); i++) {
		struct usdt_argument argument;
		struct error *error =
			usdt_parse_argument(arguments, i / 2, i % 2 ? USDT_ARM64 : USDT_X86_64, &argument);
		FUZZ_CHECK(error || (argument.base <= 31 && argument.index <= 31 && argument.size_bytes <= 8));
		error_free(error);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes)
{
	AUTO(binary_free) struct binary *binary = NULL;
	struct error *error = binary_from_bytes(bytes, size_bytes, &binary);
	if (error) {
		error_free(error);
		AUTO_FREE char *text = format_string("%.*s", (int)size_bytes, size_bytes ? (const char *)bytes : "");
		parse_arguments(text);
		return 0;
	}
	AUTO(usdt_free_probes) ARRAY(struct usdt_probe) probes = usdt_read_probes(binary);
	FOR_EACH(probe, probes) {
		FUZZ_CHECK(probe->file_offset < size_bytes && probe->semaphore_file_offset < size_bytes);
		parse_arguments(probe->arguments);
	}
	return 0;
}
