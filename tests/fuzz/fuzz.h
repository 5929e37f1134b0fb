/*
 * A fuzz target is one file, tests/fuzz/fuzz_NAME.c, that defines the function below. Its seeds lie in
 * tests/fuzz/corpus/NAME/. `make fuzz-NAME` runs it, and `make test-sanitized` replays its seeds.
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

/* Returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size_bytes);

/* States a promise of the code under test. Unlike assert(), no flag turns it off. */
#define FUZZ_CHECK(condition)                                                                                          \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), abort()))
