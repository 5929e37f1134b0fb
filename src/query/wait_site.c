#include "query/wait_site.h"

#include <string.h>

#include "base/map.h"
#include "query/code_origin.h"
#include "query/runtime_state.h"

/* Programs wrap their waits in a function or two of their own. The third function then says what the wait is for. */
#define INNERMOST_CALL_COUNT 3

/* Parts of the names of system functions. */
static const char *const CONDITION_NAMES[] = { "pthread_cond_",
	                                       "condition_variable",
	                                       "Condvar",
	                                       "sem_",
	                                       "join",
	                                       "barrier",
	                                       "Barrier",
	                                       "::park",
	                                       "runtime.stopm",
	                                       "runtime.chanrecv",
	                                       "runtime.chansend",
	                                       "runtime.selectgo",
	                                       "sync.(*Cond).",
	                                       "sync.(*WaitGroup).Wait",
	                                       NULL };
static const char *const LOCK_NAMES[] = { "mutex", "Mutex", "rwlock", "RwLock", "lll_lock", "flock", "fcntl", NULL };
/* Java builds these locks from condition variables. */
static const char *const JAVA_LOCK_NAMES[] = { ".ReentrantLock.lock", "Lock$ReadLock.lock", "Lock$WriteLock.lock",
	                                       ".StampedLock.acquire", NULL };
static const char *const POLL_NAMES[] = { "poll", "select", "io_uring_enter", NULL };

/* The functions with which runtimes take locks of their own, which they build from condition variables. */
static const char *const RUNTIME_LOCK_NAMES[] = { "ObjectMonitor::enter", "ObjectMonitor::Enter", "take_gil",
	                                          "PyEval_RestoreThread", "PyEval_AcquireThread", NULL };

struct known_site {
	stack_id key;
	struct wait_site value;
};

struct wait_sites {
	const struct catalog *catalog;
	struct code_origins *origins;
	MAP(struct known_site) known;
	ARRAY(frame_id) frames;
};

struct wait_sites *wait_sites_create(const struct catalog *catalog)
{
	struct wait_sites *sites = NEW(struct wait_sites);
	*sites = (struct wait_sites){ .catalog = catalog, .origins = code_origins_create(catalog) };
	return sites;
}

void wait_sites_free(struct wait_sites *sites)
{
	if (!sites)
		return;
	code_origins_free(sites->origins);
	map_free(sites->known);
	arrfree(sites->frames);
	free(sites);
}

static bool contains_any(const char *name, const char *const *parts)
{
	for (; *parts; parts++) {
		if (strstr(name, *parts))
			return true;
	}
	return false;
}

static stack_id without_kernel(const struct catalog *catalog, stack_id stack)
{
	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		module_id module = catalog_location(catalog, catalog_stack(catalog, stack)->location)->module;
		if (catalog_module(catalog, module)->kind != MODULE_KERNEL)
			break;
	}
	return stack;
}

/* A wait for a condition variable ends by locking its mutex, so a condition counts wherever its function is. */
static enum wait_site_type type_with_caller(enum wait_site_type type, const char *caller)
{
	if (contains_any(caller, JAVA_LOCK_NAMES))
		return SITE_LOCK;
	if (type == SITE_CONDITION || contains_any(caller, CONDITION_NAMES))
		return SITE_CONDITION;
	if (contains_any(caller, LOCK_NAMES))
		return SITE_LOCK;
	return type == SITE_OTHER && contains_any(caller, POLL_NAMES) ? SITE_POLL : type;
}

static struct wait_site examine(struct wait_sites *sites, stack_id stack)
{
	const struct catalog *catalog = sites->catalog;
	struct wait_site site = { .user_stack = without_kernel(catalog, stack) };
	bool has_state = runtime_state_of_stack(catalog, site.user_stack) != NULL;
	catalog_stack_frames(catalog, site.user_stack, &sites->frames);
	for (unsigned calls = 0; arrlen(sites->frames) && calls < INNERMOST_CALL_COUNT;) {
		function_id function = catalog_frame(catalog, arrpop(sites->frames))->function;
		const char *name = catalog_string(catalog, catalog_function(catalog, function)->name);
		const struct runtime_state *state = runtime_state_of_function(catalog, function);
		if (state && state->is_wait) {
			/* All threads that wait in one such state wait for the same thing, wherever they are. */
			site.innermost_calls = hash_bytes(state->key, strlen(state->key), 0);
			site.type = SITE_LOCK;
			break;
		}
		if (!has_state && contains_any(name, RUNTIME_LOCK_NAMES)) {
			/* A runtime's threads wait for one lock through several different functions. */
			site.innermost_calls = catalog_function(catalog, function)->module + UINT64_C(1);
			site.type = SITE_LOCK;
			break;
		}
		if (code_origin_of(sites->origins, function) == ORIGIN_SYSTEM) {
			site.is_in_condition_variable |= !calls && strstr(name, "pthread_cond_");
			site.type = calls ? site.type : type_with_caller(site.type, name);
		} else {
			site.innermost_calls = hash_bytes(&function, sizeof(function), site.innermost_calls);
			calls++;
		}
	}
	return site;
}

struct wait_site wait_site_of(struct wait_sites *sites, stack_id stack)
{
	const struct known_site *known = map_find(sites->known, stack);
	if (known)
		return known->value;
	struct wait_site site = examine(sites, stack);
	map_put(sites->known, stack, site);
	return site;
}
