/*
 * A lack of descriptors or of memory in a system call. Most files that the recorder opens may be missing, so their
 * openers give no error. They note a shortage here instead, and the recorder reports it. Thread-safe.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>

/* Whether an errno means that this process, or the machine, lacks descriptors or memory. */
bool is_shortage(int number);

/* Remembers errno if it is such a one, and leaves it unchanged. */
void shortage_note(void);

/* An errno that was noted and not taken yet, or 0. */
int shortage_take(void);

/* What to do about it, as a phrase for a message. */
const char *shortage_remedy(int number);

/* Raises the limit on open files as far as it goes, but for a few spare ones that only OPEN_WITH_SPARES() may use. */
void descriptors_keep_spares(void);

/* Notes a shortage if hardly any descriptor is left, for libraries that report one as some other error. */
void descriptors_check(void);

/* For OPEN_WITH_SPARES(). The first is false if there are no spares. Both leave errno unchanged. */
bool descriptors_unlock_spares(void);
void descriptors_lock_spares(void);

/* Runs a call that gives a descriptor or -1, again with the spares if it needs them, and notes a shortage. */
#define OPEN_WITH_SPARES(call)                                                                                         \
	({                                                                                                             \
		int opened_fd = (call);                                                                                \
		if (opened_fd < 0 && errno == EMFILE && descriptors_unlock_spares()) {                                 \
			opened_fd = (call);                                                                            \
			descriptors_lock_spares();                                                                     \
		}                                                                                                      \
		if (opened_fd < 0)                                                                                     \
			shortage_note();                                                                               \
		opened_fd;                                                                                             \
	})

/* fopen() for reading, in the same way. */
FILE *fopen_with_spares(const char *path);
