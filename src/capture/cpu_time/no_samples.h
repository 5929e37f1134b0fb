/* Finds out why a recording has no samples, from the kernel's count of CPU time and from the state of the targets. */
#pragma once

#include "capture/cpu_time/process_times.h"

/* An exec of such a program makes a process non-dumpable, and the kernel then removes its threads' perf events. */
#define PRIVILEGED_PROGRAM "a set-user-ID or set-group-ID program, one with file capabilities, or an unreadable one"

/* How to record such a program. */
const char *privileged_program_remedy(const struct session *session);

/* Returns a new string with the reason and a remedy. `session` has the losses of the whole run. */
char *explain_no_samples(const struct capture_options *options, const struct session *session,
                         struct process_times *times);

/*
 * If the command that was launched as `pid` has exited and left other processes running, as a daemon does, returns a
 * new string that says so. Otherwise returns NULL.
 */
char *describe_forked_daemon(uint32_t pid, struct process_times *times);
