/* Prints `--help`, and provides the wording that the help shares with the manual. */
#pragma once

#include <stdio.h>

#include "cli/command.h"

#define SPPERF_SUMMARY "Sampling profiler that shows why one request or frame was slow"
#define VALUE_SYNTAX                                                                                                   \
	"Durations are written 500us, 20ms, 1.5s, 2m or 1h; a bare number is seconds. Sizes are written 512K, 64M or " \
	"1G."

/* The examples for a new user. The list ends in an entry whose `line` is NULL. */
extern const struct example first_steps[];

void print_overview(FILE *out);
void print_command_help(FILE *out, const struct command *command);

/* False if the previous group has the same title, so that the two share one heading. */
bool group_has_heading(const struct command *command, const struct option_group *group);

/*
 * Each returns a new string, such as "-F, --frequency HZ" for the synopsis and "Samples a second (default: 999)" for
 * the description.
 */
char *option_synopsis(const struct option_spec *option);
char *option_description(const struct option_spec *option);
