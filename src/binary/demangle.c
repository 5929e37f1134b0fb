#include "binary/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"

/*
 * Longer names stay mangled, because libiberty's stack use grows with a name's length. We turn off libiberty's own
 * limit of 1,024 bytes, which is too low for real templates.
 */
#define MANGLED_LIMIT_BYTES 8192

/* Back-references let a short name expand without bound. A recording keeps fewer bytes of a name than this. */
#define DEMANGLED_LIMIT_BYTES 8192

/* A crafted name can also keep the demangler busy for ever without any output. A real name takes microseconds. */
#define TIME_LIMIT_NS (100 * NS_PER_MS)

enum {
	STOP_FULL = 1,
	STOP_OUT_OF_TIME
};

struct demangler_output {
	char text[DEMANGLED_LIMIT_BYTES];
	size_t length;
	/* libiberty cannot be told to stop, so we jump out of it to here. */
	sigjmp_buf stop;
};

struct demangler_time_limit {
	timer_t timer;
	sigset_t previous_mask;
};

/* Tells the signal handler where to jump. NULL while this thread is not demangling. */
static _Thread_local struct demangler_output *volatile current_output;

/*
 * The D name that this thread is demangling, or NULL. D's demangler allocates memory, so it is not safe to jump out of
 * it. The signal handler erases the name instead, which makes the demangler fail at its next character.
 */
static _Thread_local char *volatile current_d_name;

static void append(const char *piece, size_t length, void *context)
{
	struct demangler_output *output = context;
	size_t taken = MIN(length, sizeof(output->text) - output->length);
	memcpy(output->text + output->length, piece, taken);
	output->length += taken;
	if (taken < length)
		siglongjmp(output->stop, STOP_FULL);
}

static void on_time_limit(__attribute__((unused)) int signal_number)
{
	if (current_d_name)
		memset(current_d_name, 0, MANGLED_LIMIT_BYTES);
	if (current_output)
		siglongjmp(current_output->stop, STOP_OUT_OF_TIME);
}

void demangle_install_handler(void)
{
	/* SA_NODEFER, because the jump out of the handler does not restore the signal mask. */
	sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = on_time_limit, .sa_flags = SA_NODEFER | SA_RESTART },
	          NULL);
}

/*
 * Starts a timer that sends SIGVTALRM to this thread once the thread has used TIME_LIMIT_NS of CPU time. False if it
 * cannot, or if our handler is not the current one: the signal would then kill the process, or confuse another handler.
 */
static bool time_limit_start(struct demangler_time_limit *limit)
{
	struct sigaction current;
	if (sigaction(SIGVTALRM, NULL, &current) != 0 || current.sa_handler != on_time_limit)
		return false;
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
		                  .sigev_signo = SIGVTALRM,
		                  ._sigev_un._tid = gettid() };
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &limit->timer) != 0)
		return false;
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGVTALRM);
	pthread_sigmask(SIG_UNBLOCK, &signals, &limit->previous_mask);
	timer_settime(limit->timer, 0, &(struct itimerspec){ .it_value = timespec_from_ns(TIME_LIMIT_NS) }, NULL);
	return true;
}

static void time_limit_stop(const struct demangler_time_limit *limit)
{
	timer_delete(limit->timer);
	if (sigismember(&limit->previous_mask, SIGVTALRM))
		pthread_sigmask(SIG_SETMASK, &limit->previous_mask, NULL);
}

/* False if the name is invalid or took too long. A result that fills the buffer is truncated, and counts as success. */
static bool run_demanglers(const char *mangled, int options, struct demangler_output *output)
{
	switch (sigsetjmp(output->stop, false)) {
	case STOP_FULL:
		return true;
	case STOP_OUT_OF_TIME:
		return false;
	default:
		current_output = output;
	}
	/* Try Rust first, because the names of its legacy scheme are also valid C++ names. */
	output->length = 0;
	if (rust_demangle_callback(mangled, options & DMGL_VERBOSE, append, output))
		return true;
	output->length = 0;
	return cplus_demangle_v3_callback(mangled, options | DMGL_NO_RECURSE_LIMIT, append, output);
}

static bool is_d_symbol(const char *symbol)
{
	return symbol[0] == '_' && symbol[1] == 'D' && (isdigit((unsigned char)symbol[2]) || !strcmp(symbol, "_Dmain"));
}

/* The length of a demangled D name without its parameters and the qualifiers after them. */
static size_t length_before_parameters(const char *name)
{
	const char *closing = strrchr(name, ')');
	size_t depth = 0;
	for (const char *at = closing; closing && !strchr(closing, '.') && at > name; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			return at[-1] == '!' ? strlen(name) : (size_t)(at - name);
	}
	return strlen(name);
}

static bool run_d_demangler(const char *mangled, int options, struct demangler_output *output)
{
	/* The zeros after the name stop the demangler even if it has stepped over a character that is then erased. */
	char copy[MANGLED_LIMIT_BYTES + 64] = { 0 };
	snprintf(copy, MANGLED_LIMIT_BYTES, "%s", mangled);
	current_d_name = copy;
	AUTO_FREE char *name = dlang_demangle(copy, options);
	current_d_name = NULL;
	if (!name || !copy[0])
		return false;
	output->length =
		MIN(options & DMGL_PARAMS ? strlen(name) : length_before_parameters(name), sizeof(output->text));
	memcpy(output->text, name, output->length);
	return true;
}

static bool is_compiler_suffix(const char *word, size_t length)
{
	static const char *const words[] = { "cold",     "isra",       "constprop", "part",   "llvm",
		                             "lto_priv", "localalias", "__uniq",    "__part", "specialized" };
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (strlen(words[i]) == length && memcmp(words[i], word, length) == 0)
			return true;
	return false;
}

/*
 * Removes a symbol version and the compiler's suffixes, in place. A number is removed only if such a suffix precedes
 * it, because `main._omp_fn.0` and `main._omp_fn.1` are different functions.
 */
static void strip_suffixes(char *name)
{
	name[strcspn(name, "@")] = '\0';
	for (char *end = name + strlen(name), *dot; (dot = memrchr(name, '.', end - name)) && dot > name; end = dot) {
		if (is_compiler_suffix(dot + 1, end - dot - 1))
			*dot = '\0';
		else if (!isdigit((unsigned char)dot[1]))
			return;
	}
}

static char *demangle_with(const char *symbol, int options)
{
	size_t length = strnlen(symbol, MANGLED_LIMIT_BYTES);
	AUTO_FREE char *name = format_string("%.*s", (int)length, symbol);
	strip_suffixes(name);
	if (!is_mangled(name) || length == MANGLED_LIMIT_BYTES)
		return TAKE(name);

	struct demangler_time_limit limit;
	bool is_timed = time_limit_start(&limit);
	struct demangler_output output;
	bool is_demangled = (is_d_symbol(name) ? run_d_demangler : run_demanglers)(name, options, &output);
	current_output = NULL;
	if (is_timed)
		time_limit_stop(&limit);
	return is_demangled ? format_string("%.*s", (int)output.length, output.text) : TAKE(name);
}

bool is_mangled(const char *symbol)
{
	return (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R')) || is_d_symbol(symbol);
}

char *demangle(const char *symbol)
{
	return demangle_with(symbol, DMGL_NO_OPTS);
}

char *demangle_with_parameters(const char *symbol)
{
	return demangle_with(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}

char *demangle_long(const char *symbol)
{
	if (!is_mangled(symbol))
		return NULL;
	/* This is how Rust's legacy scheme spells `{{closure}}`. Only the hash tells a function's closures apart. */
	if (strstr(symbol, "$u7b$$u7b$closure$u7d$$u7d$"))
		return demangle_with(symbol, DMGL_VERBOSE);
	AUTO_FREE char *name = demangle_with_parameters(symbol);
	return strchr(name, '(') ? TAKE(name) : NULL;
}

char *demangle_ada(const char *symbol)
{
	AUTO_FREE char *name = format_string("%.*s", MANGLED_LIMIT_BYTES, symbol);
	strip_suffixes(name);
	/*
	 * ada_demangle() has room for a result that is 7 bytes longer than the name. Each stream attribute, which is
	 * encoded with an S, can add 5, so such names are not given to it. It puts a name that is not valid in <>.
	 */
	AUTO_FREE char *demangled = strchr(name, 'S') ? NULL : ada_demangle(name, DMGL_NO_OPTS);
	if (!demangled || *demangled == '<')
		return TAKE(name);
	const char *last = strrchr(name, '_');
	bool is_overload = last && last > name && last[-1] == '_' && isdigit((unsigned char)last[1]);
	return is_overload ? format_string("%s#%lu", demangled, strtoul(last + 1, NULL, 10)) : TAKE(demangled);
}
