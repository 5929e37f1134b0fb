/*
 * Numbers the functions that the arguments of --span-func match. One argument can match several, such as overloads, or
 * static functions in different files. Each gets a span number of its own, so that their spans can have different
 * names.
 *
 * Only one thread at a time may add functions. Any thread may meanwhile look up a number that has been returned.
 */
#pragma once

#include "binary/functions.h"
#include "binary/source_frame.h"

/* The most functions that are told apart. The further functions of an argument share one number. */
#define MATCHED_FUNCTION_LIMIT 4096

struct matched_function {
	/* The index of the argument that matched the function. */
	uint16_t argument;
	/* What span_decoder_add_call() needs to name the function's spans. */
	struct source_frame names;
};

struct matched_functions;

struct matched_functions *matched_functions_create(void);
void matched_functions_free(struct matched_functions *functions);

/*
 * Returns the span number for one of the symbols that function_list_find() gave for an argument. The copies that a
 * compiler made of one function get the same number. `name` is the name of the argument's spans, and must outlive
 * `functions`. There may be at most 256 arguments.
 */
uint16_t matched_functions_add(struct matched_functions *functions, uint16_t argument, const char *name,
                               const struct function_symbol *symbol);

const struct matched_function *matched_functions_at(const struct matched_functions *functions, uint16_t span);
