#include "report/name_rank.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"

/*
 * A name is generic if it consists only of these words. So `ProcSleep` and `LockAcquire` are, while `pg_sleep` and
 * `LockTuple` are not.
 */
static const char GENERIC_WORDS[] =
	/* Waiting. */
	" acquire await block cond condition event futex latch lock mutex on or park parker poll sem semaphore set "
	"sleep"
	" socket timed timeout until wait"
	/* Calling. */
	" apply args call callback calls closure dispatch do entry eval exec execute fn frame func function invoke "
	"lambda"
	" loop main method object once operator proc routine routines run start stub thread trampoline vectorcall "
	"virtual"
	/* Variants of a function. */
	" base cold common default extended fast helper impl inner internal native os platform standard with wrapper"
	/* The prefixes of interpreters and virtual machines. */
	" interpreter java jvm py rb vm ";

/* The JVM's class library is JIT code like the application's, so only its names tell it apart. */
static const char *const LIBRARY_PACKAGES[] = { "java.", "javax.", "jdk.", "sun.", "com.sun." };

/* A JIT compiler's own stubs are JIT code too. Runtimes give their internals a leading underscore. */
static const char *const RUNTIME_PATTERNS[] = { "_*", "* stub" };

static bool is_generic_word(const char *word, size_t length)
{
	char padded[16] = " ";
	if (length + 3 > sizeof(padded))
		return false;
	for (size_t i = 0; i < length; i++)
		padded[i + 1] = (char)tolower((unsigned char)word[i]);
	padded[length + 1] = ' ';
	return strstr(GENERIC_WORDS, padded) != NULL;
}

/* The length of the word at `text`: "Wait" in "WaitLatch", and "JVM" in both "JVM_Sleep" and "JVMWait". */
static size_t word_length(const unsigned char *text)
{
	size_t length = 0;
	while (isupper(text[length]))
		length++;
	if (length > 1)
		return length - (islower(text[length]) != 0);
	while (islower(text[length]))
		length++;
	return length;
}

/* The types of the parameters do not count. A parenthesis that follows no name is part of the name, as in Go. */
static bool is_generic(const char *name)
{
	for (const unsigned char *at = (const unsigned char *)name; *at;) {
		size_t length = word_length(at);
		if (*at > 127 || (length && !is_generic_word((const char *)at, length)))
			return false;
		if (length && at[length] == '(')
			return true;
		at += MAX(length, 1);
	}
	return true;
}

/* In a JVM's perf map, the return type comes before the method's name, and the parameters after it. */
static bool is_in_library_package(const char *name)
{
	const char *method = name + strcspn(name, "(");
	while (method > name && method[-1] != ' ')
		method--;
	for (size_t i = 0; i < COUNT_OF(LIBRARY_PACKAGES); i++) {
		if (strncmp(method, LIBRARY_PACKAGES[i], strlen(LIBRARY_PACKAGES[i])) == 0)
			return true;
	}
	return false;
}

static bool is_runtime_internal(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(RUNTIME_PATTERNS); i++) {
		if (fnmatch(RUNTIME_PATTERNS[i], name, 0) == 0)
			return true;
	}
	return false;
}

enum name_rank name_rank_of(const char *name, bool is_library)
{
	if (strstr(name, "+0x") || name[0] == '[')
		return RANK_UNNAMED;
	if (is_generic(name))
		return RANK_GENERIC;
	return is_library || is_runtime_internal(name) || is_in_library_package(name) ? RANK_LIBRARY : RANK_OWN;
}
