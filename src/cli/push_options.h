/*
 * The options that `push` and `record --push` share. Each command declares the option for the URL itself, because they
 * name it differently.
 */
#pragma once

#include "cli/options.h"
#include "recorder/upload.h"

extern const struct option_spec push_options[];

/* The option group for a command whose settings hold a `struct pyroscope_settings` in `field`. */
#define PUSH_GROUP(settings, field)                                                                                    \
	{                                                                                                              \
		"Pyroscope", push_options, offsetof(settings, field)                                                   \
	}
