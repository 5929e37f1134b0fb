/*
 * Everything that events refer to by id: strings, threads, code and stacks. Adding what is already there returns the
 * same id, so memory follows what is distinct. Ids count up from 1; id 0 means "none", and looks up as a row of zeros.
 * A row refers only to rows that were there before it, except through a field that has a setter.
 *
 * Every string has passed through text_printable(), so a format need only escape its own syntax.
 * A catalog is not thread-safe, and a pointer to a row lasts until the next row is added.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/array.h"
#include "base/cleanup.h"

typedef uint32_t string_id, thread_id, module_id, function_id, frame_id, location_id, stack_id, site_id;

/* Longer strings are cut, and end in "…". */
#define CATALOG_STRING_LIMIT 4096

/* The most locations in one stack. */
#define CATALOG_DEPTH_LIMIT 4096

/* In every catalog: the root of the stacks that did not reach their own. Its one frame is named "[truncated]". */
#define STACK_TRUNCATED ((stack_id)1)

struct thread {
	uint32_t pid;
	uint32_t tid;
	/* Tells apart threads that had the same tid, and one thread before and after exec. */
	uint64_t start_time;
	/* Not part of its identity: the last name wins. */
	string_id name;
};

/* Stored in recordings: the numbers never change. */
enum module_kind {
	MODULE_FILE = 0,
	MODULE_KERNEL = 1,
	MODULE_VDSO = 2,
	/* Code in anonymous memory. */
	MODULE_JIT = 3,
	MODULE_KIND_END
};

/* The best that was found for a module. Stored in recordings: the numbers never change. */
enum module_symbols {
	SYMBOLS_NOT_READ = 0,
	SYMBOLS_NONE = 1,
	/* Stripped: only exported functions have names. */
	SYMBOLS_EXPORTED = 2,
	SYMBOLS_FUNCTIONS = 3,
	SYMBOLS_LINES = 4,
	SYMBOLS_END
};

struct module {
	string_id path;
	/* In hexadecimal. */
	string_id build_id;
	uint32_t kind;
	/* Not part of its identity. */
	uint32_t symbols;
};

struct function {
	/* As shown: demangled, `name_[k]` in the kernel, and `module+0xOFFSET` without a symbol. */
	string_id name;
	/* Where it is defined. */
	string_id file;
	module_id module;
};

/* A line of a function, in one chain of inlined calls. */
struct frame {
	function_id function;
	string_id file;
	uint32_t line;
	frame_id inlined_into;
};

/* One instruction. */
struct location {
	/* In the module's own terms: its ELF address. For a caller, it lies inside the call instruction. */
	uint64_t address;
	module_id module;
	/* Tells apart different code at one address, as when a JIT reuses it. */
	uint32_t generation;
	/* The innermost frame, or 0 until it has been symbolized. Not part of its identity. */
	frame_id frame;
};

/* A location, called from a shorter stack. */
struct stack {
	stack_id caller;
	location_id location;
	/* Derived: the number of locations, and whether the root is STACK_TRUNCATED. */
	uint16_t depth;
	bool truncated;
};

/* A marker in the source. */
struct site {
	string_id name;
	string_id file;
	uint32_t line;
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

/* A setter changed this row. */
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

/* One more than the table's highest id: the size for an array that its ids index. */
uint32_t catalog_count(const struct catalog *catalog, enum catalog_table table);

/* About how much memory it takes. */
size_t catalog_memory_bytes(const struct catalog *catalog);

/* Frees the table of stacks, for a catalog in which no stack will be added or looked up again. */
void catalog_drop_stacks(struct catalog *catalog);

/* NULL and "" are id 0. */
string_id catalog_add_string(struct catalog *catalog, const char *text);
string_id catalog_add_bytes(struct catalog *catalog, const char *bytes, size_t length);

/* Of a row that is already there, the fields outside its identity are left alone. */
thread_id catalog_add_thread(struct catalog *catalog, struct thread thread);
module_id catalog_add_module(struct catalog *catalog, struct module module);
function_id catalog_add_function(struct catalog *catalog, struct function function);
frame_id catalog_add_frame(struct catalog *catalog, struct frame frame);
location_id catalog_add_location(struct catalog *catalog, struct location location);
stack_id catalog_add_stack(struct catalog *catalog, stack_id caller, location_id location);
site_id catalog_add_site(struct catalog *catalog, struct site site);

/* Adds a frame that has only a function name, with no file or line. In a kernel module, the name gets the suffix
 * `_[k]`. */
frame_id catalog_add_named_frame(struct catalog *catalog, module_id module, const char *name);

/*
 * Adds the frame for an address that has no symbol, named `module+0xOFFSET`. Kernel addresses are secret, so in the
 * kernel the name is `[unknown]_[k]`.
 */
frame_id catalog_add_unknown_frame(struct catalog *catalog, module_id module, uint64_t address);

void catalog_set_thread_name(struct catalog *catalog, thread_id id, string_id name);
void catalog_set_module_symbols(struct catalog *catalog, module_id id, enum module_symbols symbols);
void catalog_set_location_frame(struct catalog *catalog, location_id id, frame_id frame);

/* The changes made by setters since the last call, as an array that the caller frees with arrfree(). */
ARRAY(struct revision) catalog_take_revisions(struct catalog *catalog);

/* Unlike a row, a string lives as long as the catalog. */
const char *catalog_string(const struct catalog *catalog, string_id id);
const struct thread *catalog_thread(const struct catalog *catalog, thread_id id);
const struct module *catalog_module(const struct catalog *catalog, module_id id);
const struct function *catalog_function(const struct catalog *catalog, function_id id);
const struct frame *catalog_frame(const struct catalog *catalog, frame_id id);
const struct location *catalog_location(const struct catalog *catalog, location_id id);
const struct stack *catalog_stack(const struct catalog *catalog, stack_id id);
const struct site *catalog_site(const struct catalog *catalog, site_id id);

/* Replaces the contents of the array `*frames` with the stack's frames, inlined ones included, root first. */
void catalog_stack_frames(const struct catalog *catalog, stack_id id, ARRAY(frame_id) *frames);

const char *catalog_thread_name(const struct catalog *catalog, thread_id id);

/* The name of a frame's function. */
const char *catalog_frame_name(const struct catalog *catalog, frame_id id);
