/* Controls one page in headless Chromium through drive.js, which defines the commands. */
#pragma once

#include "tests/support/exporting.h"

/* Runs a command and returns its result. The first call starts the browser. `argument` may be "". */
PRINTF_LIKE(2) const char *browser(const char *command, const char *argument, ...);

/* Like browser(), for a command that takes no argument. */
const char *browser_do(const char *command);

/* Fails the test if, since the last call, a script failed, a dialog opened, or the page made a network request. */
void assert_no_problems(void);

/* Exports the builder's recording to a scratch file with this ending, and returns the path. */
const char *export_to_file(struct builder *builder, const char *format, const char *ending);
