/*
 * A catalog holds everything that events refer to by id: strings, threads, code and stacks. Its tables are interned:
 * adding a row that already exists returns the existing id, so memory grows only with the number of distinct rows. Ids
 * count up from 1. Id 0 means "none", and looking it up gives a row of zeros. A row refers only to rows that were added
 * before it, except in the fields that have a catalog_set_*() function.
 *
 * Every string has passed through text_printable(), so an output format only needs to escape its own syntax. A catalog
 * is not thread-safe, and a pointer to a row is valid only until the next row is added.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "model/language.h"

typedef uint32_t string_id, thread_id, module_id, function_id, frame_id, location_id, stack_id, site_id;

/* The most bytes in a string. A longer string is truncated, and ends in "…". */
#define CATALOG_STRING_LIMIT 4096

/* The most locations in one stack. */
#define CATALOG_DEPTH_LIMIT 4096

/*
 * The root of every stack whose unwinding stopped before the outermost frame. It has this id in every catalog, and its
 * only frame is named "[truncated]".
 */
#define STACK_TRUNCATED ((stack_id)1)

struct thread {
	uint32_t pid;
	uint32_t tid;
	/* Distinguishes threads that had the same tid, and also one thread before and after an exec. */
	uint64_t start_time;
	/* The thread's latest name. The name is not compared when threads are interned. */
	string_id name;
	/* The command line of the thread's process, or 0 if it was not recorded. It is not compared either. */
	string_id command_line;
};

/*
 * A query adds rows for goroutines to the table of threads (query/goroutines/goroutines.h). Such a row has this name,
 * and its tid is the goroutine's id plus this number, which no real tid reaches.
 */
#define GOROUTINE_THREAD_NAME "goroutine"
#define GOROUTINE_TID_BASE (UINT32_C(1) << 30)

static inline bool thread_is_goroutine(const struct thread *thread)
{
	return thread->tid >= GOROUTINE_TID_BASE;
}

/* Where a module's code comes from. The values are stored in recordings, so they must never change. */
enum module_kind {
	MODULE_FILE = 0,
	MODULE_KERNEL = 1,
	MODULE_VDSO = 2,
	/* Code in anonymous memory. */
	MODULE_JIT = 3,
	MODULE_KIND_END
};

/*
 * The best symbol information that was found for a module. The values are stored in recordings, so they must never
 * change.
 */
enum module_symbols {
	SYMBOLS_NOT_READ = 0,
	SYMBOLS_NONE = 1,
	/* The file is stripped, so only its exported functions have names. */
	SYMBOLS_EXPORTED = 2,
	SYMBOLS_FUNCTIONS = 3,
	SYMBOLS_LINES = 4,
	SYMBOLS_END
};

/* An executable, a shared library or another body of code. */
struct module {
	string_id path;
	/* In hexadecimal. */
	string_id build_id;
	/* An `enum module_kind`. */
	uint32_t kind;
	/*
	 * An `enum language`. A MODULE_JIT with a language holds that language's frames. A MODULE_FILE with a language
	 * is its runtime, such as libjvm.so.
	 */
	uint32_t language;
	/* An `enum module_symbols`. It is not compared when modules are interned. */
	uint32_t symbols;
	/* Why the module's code has no names, unless the reason is that the file is stripped. Not compared either. */
	string_id problem;
};

/* The values are stored in recordings, so they must never change. */
enum name_flag {
	/* The site is named after a function, and not by a text that the user chose. Functions do not set this flag. */
	NAME_OF_FUNCTION = 1 << 0,
	/* The function may be static, so a function of the same name in another source file is different code. */
	NAME_IS_PER_FILE = 1 << 1,
};

/*
 * What tells a function, or a site that is named after one, from other code of the same name. model/distinct_names.h
 * uses it to lengthen the names that collide.
 */
struct name_details {
	/* The name with which the row was added. The catalog sets it. */
	string_id short_name;
	/* A more exact name, such as `ns::f(int) const` for `ns::f`, or 0. */
	string_id long_name;
	/* A mask of `enum name_flag`. */
	uint32_t flags;
};

struct function {
	/*
	 * The name as reports show it: demangled, `name_[k]` in the kernel, and `module+0xOFFSET` if there is no
	 * symbol.
	 */
	string_id name;
	/* The source file that defines the function. */
	string_id file;
	module_id module;
	struct name_details details;
};

/* A source line in a function. If the function was inlined, `inlined_into` is the frame of the call that inlined it. */
struct frame {
	function_id function;
	string_id file;
	uint32_t line;
	frame_id inlined_into;
};

/* A location with this generation has the address of a marker's "FILE:LINE" string, and not that of an instruction. */
#define GENERATION_OF_MARKER (UINT32_C(1) << 30)

/* The address of one instruction in a module. */
struct location {
	/*
	 * The address in the ELF file, before relocation. In a caller's location, the address lies inside the call
	 * instruction.
	 */
	uint64_t address;
	module_id module;
	/* Distinguishes different code at one address, as when a JIT compiler reuses its memory. */
	uint32_t generation;
	/*
	 * The innermost frame, or 0 until the location is symbolized. It is not compared when locations are interned.
	 */
	frame_id frame;
};

/*
 * A call stack, stored as its innermost location and the stack of its callers. The outermost row has a `caller` of 0.
 */
struct stack {
	stack_id caller;
	location_id location;
	/* The catalog computes these two: the number of locations, and whether the stack's root is STACK_TRUNCATED. */
	uint16_t depth;
	bool truncated;
};

/*
 * The name of a span, mark or counter, and the source location of its marker (the macro of spperf.h in the target's
 * code) if that is known.
 */
struct site {
	string_id name;
	string_id file;
	uint32_t line;
	struct name_details details;
	/*
	 * Only for a marker that may or may not be SPPERF_FUNCTION(), which the first spperf.h does not say: a location
	 * with the generation GENERATION_OF_MARKER, whose frame is in the function that contains the marker.
	 */
	location_id marker;
};

enum catalog_table {
	TABLE_STRINGS,
	TABLE_THREADS,
	TABLE_MODULES,
	TABLE_FUNCTIONS,
	TABLE_FRAMES,
	TABLE_LOCATIONS,
	TABLE_STACKS,
	TABLE_SITES,
	TABLE_END
};

/* Identifies a row that a catalog_set_*() function has changed. */
struct revision {
	enum catalog_table table;
	uint32_t id;
};

struct catalog;

struct catalog *catalog_create(void);
void catalog_free(struct catalog *catalog);
DEFINE_CLEANUP(struct catalog *, catalog_free)

/*
 * A nonzero number that no other catalog in this process has had. It tells whether cached ids are still valid, which
 * the catalog's address cannot, since a new catalog may reuse the address of a freed one.
 */
uint64_t catalog_serial(const struct catalog *catalog);

/* One more than the table's highest id, which is the size of an array indexed by the table's ids. */
uint32_t catalog_count(const struct catalog *catalog, enum catalog_table table);

/* An estimate of the memory that the catalog uses. */
size_t catalog_memory_bytes(const struct catalog *catalog);

/* Frees the table of stacks to save memory. No stack may be added or looked up afterwards. */
void catalog_drop_stacks(struct catalog *catalog);

/* These two intern a printable copy of the text. NULL and "" give id 0. */
string_id catalog_add_string(struct catalog *catalog, const char *text);
string_id catalog_add_bytes(struct catalog *catalog, const char *bytes, size_t length);

/*
 * Each of these returns the id of an equal row, which is added if there is none. An existing row is never changed, not
 * even in the fields that are not compared.
 */
thread_id catalog_add_thread(struct catalog *catalog, struct thread thread);
module_id catalog_add_module(struct catalog *catalog, struct module module);
function_id catalog_add_function(struct catalog *catalog, struct function function);
frame_id catalog_add_frame(struct catalog *catalog, struct frame frame);
location_id catalog_add_location(struct catalog *catalog, struct location location);
stack_id catalog_add_stack(struct catalog *catalog, stack_id caller, location_id location);
site_id catalog_add_site(struct catalog *catalog, struct site site);

/*
 * Adds a frame that has only a function name, with no file or line. If the module's kind is MODULE_KERNEL, the name
 * gets the suffix `_[k]`.
 */
frame_id catalog_add_named_frame(struct catalog *catalog, module_id module, const char *name);

/* Adds a function that is defined in `file`, which may be NULL. A kernel function's name gets the suffix `_[k]`. */
function_id catalog_add_named_function(struct catalog *catalog, module_id module, const char *name, const char *file,
                                       struct name_details details);

/*
 * Adds the frame for an address that has no symbol, named `module+0xOFFSET`. Kernel addresses are secret, so in the
 * kernel the name is `[unknown]_[k]`.
 */
frame_id catalog_add_unknown_frame(struct catalog *catalog, module_id module, uint64_t address);

/*
 * Each of these changes an existing row and records a revision, unless the row already has that value or the id is 0.
 */
void catalog_set_thread_name(struct catalog *catalog, thread_id id, string_id name);
void catalog_set_thread_command_line(struct catalog *catalog, thread_id id, string_id command_line);
void catalog_set_module_symbols(struct catalog *catalog, module_id id, enum module_symbols symbols);
void catalog_set_module_problem(struct catalog *catalog, module_id id, string_id problem);
void catalog_set_location_frame(struct catalog *catalog, location_id id, frame_id frame);

/*
 * These two change the name that reports show, and are for catalogs that have been read from a recording. They record
 * no revision. Adding the original row again afterwards gives a new id.
 */
void catalog_rename_function(struct catalog *catalog, function_id id, string_id name);
void catalog_rename_site(struct catalog *catalog, site_id id, string_id name);

/*
 * Returns the revisions since the last call, so that a writer can store those rows again. The caller frees the array.
 */
ARRAY(struct revision) catalog_take_revisions(struct catalog *catalog);

/* Look-ups by id. The id must be valid. Unlike a pointer to a row, a string is valid for as long as the catalog. */
const char *catalog_string(const struct catalog *catalog, string_id id);
const struct thread *catalog_thread(const struct catalog *catalog, thread_id id);
const struct module *catalog_module(const struct catalog *catalog, module_id id);
const struct function *catalog_function(const struct catalog *catalog, function_id id);
const struct frame *catalog_frame(const struct catalog *catalog, frame_id id);
const struct location *catalog_location(const struct catalog *catalog, location_id id);
const struct stack *catalog_stack(const struct catalog *catalog, stack_id id);
const struct site *catalog_site(const struct catalog *catalog, site_id id);

/* Replaces the contents of `*frames` with the stack's frames, including inlined ones, outermost first. */
void catalog_stack_frames(const struct catalog *catalog, stack_id id, ARRAY(frame_id) *frames);

const char *catalog_thread_name(const struct catalog *catalog, thread_id id);

/* The name of a frame's function. */
const char *catalog_frame_name(const struct catalog *catalog, frame_id id);
