/* The tests of recorded command lines that run both on the host and in the guests. */
#pragma once

/* Returns a line "NAME: COMMAND LINE" for each thread of a target in the recording, after an empty line. */
const char *thread_command_lines(const char *path);

void check_command_lines_of_brief_programs(void);
