/* The languages whose frames spperf reads from the memory of their runtimes. */
#pragma once

/* The values are stored in recordings, so they must never change. */
enum language {
	LANGUAGE_NONE = 0,
	LANGUAGE_PYTHON = 1,
	/* Any language that runs on the JVM. */
	LANGUAGE_JAVA = 2,
	LANGUAGE_JAVASCRIPT = 3,
	LANGUAGE_END
};

/* The names of frames that stand for a state of the runtime, and not for a function. They have no source file. */
#define FRAME_GIL_WAIT "[waiting for the GIL]"
#define FRAME_MONITOR_WAIT "[waiting for a monitor]"
/* The thread is stopped, or waits, while other threads collect garbage. */
#define FRAME_COLLECTION_PAUSE "[paused for garbage collection]"
/* The thread is stopped at a safepoint for anything but a collection. */
#define FRAME_SAFEPOINT_PAUSE "[paused at a safepoint]"
/* The thread itself collects garbage. */
#define FRAME_COLLECTION "[garbage collection]"
/* A function whose name could not be read, usually because its code was freed or moved first. */
#define FRAME_UNKNOWN_FUNCTION "[unknown function]"

/* For messages: "Python", "Java" or "JavaScript". */
const char *language_name(enum language language);

/* The path of the module that has the language's frames, such as "[python]". */
const char *language_module_path(enum language language);
