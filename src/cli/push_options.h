/* The options of every command that sends to Pyroscope. The URL has another name in each, so each declares it. */
#pragma once

#include "cli/options.h"
#include "recorder/upload.h"

extern const struct option_spec push_options[];

/* The option group for a command whose settings hold a `struct pyroscope_settings` in `field`. */
#define PUSH_GROUP(settings, field)                                                                                    \
	{                                                                                                              \
		"Pyroscope", push_options, offsetof(settings, field)                                                   \
	}
