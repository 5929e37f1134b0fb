/*
 * Assigns the threads of a recording to the tracks of a Trace Event file, and names the tracks and processes.
 *
 * The catalog has a new thread after each exec and each reuse of a tid, but a viewer has one track for each pid and
 * tid. Threads that had the same ids one after the other therefore share a track. If they overlap in time, as they can
 * in merged recordings, the later one gets a track with a made-up tid.
 */
#pragma once

#include "base/array.h"
#include "recording/reader.h"

/* A track's stacks are drawn on a second track, whose tid is higher by this offset. No real tid is this high. */
#define STACK_TRACK_OFFSET (UINT64_C(1) << 22)

struct chrome_track {
	uint32_t pid;
	uint64_t tid;
	/* The names of the track's threads in time order, such as "sh → env → true". */
	char *name;
	/* The track is the first one of its process's main thread, so its name is also the name of the process. */
	bool names_process;
};

struct chrome_tracks {
	ARRAY(struct chrome_track) all;
	/* Indexed by thread id: the index of the thread's track in `all`. */
	uint32_t *of_thread;
};

/* Reads the recording's events once if any threads have the same pid and tid. */
struct chrome_tracks chrome_tracks_assign(struct recording *recording);
void chrome_tracks_deinit(struct chrome_tracks *tracks);
