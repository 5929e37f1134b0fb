/*
 * Handles system calls that fail because file descriptors or memory ran out. Most files that the recorder opens are
 * optional, so the code that opens them returns no error. That code notes a shortage here instead, and the recorder
 * reports it later. This module also keeps a few spare descriptors for such files. Thread-safe.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>

/* Whether the errno `number` means that this process, or the machine, has run out of descriptors or memory. */
bool is_shortage(int number);

/* Remembers the current errno if it is a shortage. errno is preserved. */
void shortage_note(void);

/* Returns one of the remembered errnos and forgets it, or returns 0 if there is none. */
int shortage_take(void);

/* Advice on removing the shortage with this errno, as a phrase for a message. */
const char *shortage_remedy(int number);

/*
 * Sets the soft limit on open files to just below the hard limit. The descriptors in between are the spares, which only
 * OPEN_WITH_SPARES() can use.
 */
void descriptors_keep_spares(void);

/*
 * Notes a shortage if almost no descriptors are left. Call this after a failure in a library that may report a shortage
 * as a different error.
 */
void descriptors_check(void);

/* Helpers of OPEN_WITH_SPARES(), which preserve errno. Unlocking returns false if no spares were set aside. */
bool descriptors_unlock_spares(void);
void descriptors_lock_spares(void);

/*
 * Evaluates `call`, which returns a descriptor or -1. If the call hits the limit on open files, it is repeated with the
 * spares available. If it still fails because of a shortage, the shortage is noted.
 */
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

/* Opens a file for reading like fopen(), through OPEN_WITH_SPARES(). */
FILE *fopen_with_spares(const char *path);
