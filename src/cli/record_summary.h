/* What `record` tells of its progress, and at its end. */
#pragma once

#include "capture/capture.h"

/* The live line, on a terminal. */
void print_record_status(struct capture *capture);

/* A warning for each kind of loss, with the option that helps. */
void print_losses(const struct session *session);

/* What was recorded and lost, and which modules lack names. */
void print_record_summary(const struct totals *totals);

/* The commands to type next. `operand` names the files to a shell, and may be empty. */
void print_next_steps(const struct totals *totals, const char *operand);

/* Says which file it went to, how much that holds, and the next steps. Fails if that is not the file that was wanted.
 */
struct error *report_result(const struct totals *totals, const char *wanted_path, const char *path, const char *size);
