/*
 * A fuzz target is one file, tests/fuzz/fuzz_NAME.c, that defines LLVMFuzzerTestOneInput(). Its seeds are in
 * tests/fuzz/corpus/NAME/. `make fuzz-NAME` runs it under libFuzzer. `make test-unit` replays its seeds, and `make
 * test-sanitized` does so under the sanitizers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "binary/demangle.h"
#include "binary/elf/mapped_file.h"

/*
 * libFuzzer and replay.c call this once, before the first input. It is weak so that this header can define it for every
 * fuzz target. libFuzzer leaves our SIGBUS handler in place, and the handler passes real crashes on to the sanitizer.
 */
int LLVMFuzzerInitialize(int *count, char ***arguments);
__attribute__((weak)) int LLVMFuzzerInitialize(__attribute__((unused)) int *count,
                                               __attribute__((unused)) char ***arguments)
{
	mapped_file_install_handler(NULL);
	demangle_install_handler();
	/* Some distributions set a server for every shell, and a fuzzer must not send it made-up build ids. */
	unsetenv("DEBUGINFOD_URLS");
	return 0;
}

/* Runs the code under test on one input. It must return 0. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes);

/* Aborts unless the code under test has kept a promise. Unlike assert(), NDEBUG does not turn it off. */
#define FUZZ_CHECK(condition)                                                                                          \
	((condition) ? (void)0                                                                                         \
	             : (fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition), abort()))
