/* One frame of a symbolized address. An address in inlined code has several frames, one for each level of inlining. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct source_frame {
	/* The function's demangled name. Never NULL in a result of symbols_resolve(). */
	const char *function;
	/* The source file that defines the function, or NULL if it is unknown. */
	const char *function_file;
	/*
	 * The source location that is executing in the function, or NULL and 0 if it is unknown. In every frame but the
	 * innermost, it is the location of the inlined call.
	 */
	const char *file;
	uint32_t line;
	/* The function is static, so other source files may define other functions of the same name. */
	bool is_static;
	/* A name that tells the function from others of the same name, such as `ns::f(int)` for `ns::f`, or NULL. */
	const char *long_name;
};
