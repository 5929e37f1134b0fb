#include "model/command_line.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "model/catalog.h"

#define ELLIPSIS "…"
#define ELLIPSIS_BYTES (sizeof(ELLIPSIS) - 1)

/* Words are kept in this order. */
enum word_rank {
	RANK_PROGRAM,
	RANK_SOURCE_FILE,
	RANK_OPERAND,
	RANK_OPTION,
	/* A word that follows an option may be its value, which says little without the option. */
	RANK_AFTER_OPTION,
};

struct command_word {
	const char *text;
	size_t length;
	enum word_rank rank;
	/* Whether the start or the end of the word has been removed. */
	bool lacks_start;
	bool lacks_end;
	bool is_kept;
};

static bool is_source_file(const char *word)
{
	static const char *const extensions[] = { "c",  "cc", "cpp", "cxx", "C",  "m",  "mm",    "cu",   "s",   "S",
		                                  "rs", "go", "zig", "f90", "hs", "ml", "swift", "java", "jar", "kt",
		                                  "cs", "py", "js",  "mjs", "ts", "rb", "pl",    "php",  "lua", "sh" };
	const char *dot = strrchr(word, '.');
	for (size_t i = 0; dot && dot != word && dot[-1] != '/' && i < COUNT_OF(extensions); i++) {
		if (strcmp(dot + 1, extensions[i]) == 0)
			return true;
	}
	return false;
}

static enum word_rank rank_word(const char *word, const char *previous)
{
	if (!previous)
		return RANK_PROGRAM;
	if (*word == '-')
		return RANK_OPTION;
	/* GCC passes its compiler the name of the source file a second time, and a temporary file for the assembly. */
	if (is_source_file(word) && strcmp(previous, "-o") != 0 && strcmp(previous, "-dumpbase") != 0)
		return RANK_SOURCE_FILE;
	return *previous == '-' ? RANK_AFTER_OPTION : RANK_OPERAND;
}

/* Keeps one word from taking all the room. A long path loses its directories, and any other long word its end. */
static void trim_word(struct command_word *word, size_t limit_bytes)
{
	const char *name = path_basename(word->text);
	if (word->length > limit_bytes / 3 && word->rank != RANK_OPTION && *name &&
	    (size_t)(name - word->text) > ELLIPSIS_BYTES + 1) {
		word->lacks_start = true;
		word->text = name - 1;
		word->length = strlen(word->text);
	}
	size_t room_bytes = word->rank <= RANK_SOURCE_FILE ? limit_bytes * 2 / 3 : limit_bytes / 2;
	if (word->length > room_bytes) {
		word->lacks_end = true;
		word->length = text_truncated_length(word->text, word->length, room_bytes - ELLIPSIS_BYTES);
	}
}

/* The words point into `text`, whose spaces are overwritten. The caller frees the array. */
static ARRAY(struct command_word) split_words(char *text, size_t limit_bytes)
{
	ARRAY(struct command_word) words = NULL;
	char *rest, *previous = NULL;
	for (char *next = strtok_r(text, " ", &rest); next; previous = next, next = strtok_r(NULL, " ", &rest)) {
		struct command_word word = { .text = next, .length = strlen(next), .rank = rank_word(next, previous) };
		trim_word(&word, limit_bytes);
		arrput(words, word);
	}
	return words;
}

/* Sizes count a space after each word, and after the ellipsis that stands for each run of omitted words. */
static void keep_if_it_fits(ARRAY(struct command_word) words, size_t index, size_t *size_bytes, size_t limit_bytes)
{
	struct command_word *word = &words[index];
	size_t omitted_sides =
		(size_t)(index > 0 && !word[-1].is_kept) + (index + 1 < arrlenu(words) && !word[1].is_kept);
	size_t new_bytes = *size_bytes + word->length + 1 + (word->lacks_start + word->lacks_end) * ELLIPSIS_BYTES +
	                   omitted_sides * (ELLIPSIS_BYTES + 1) - (ELLIPSIS_BYTES + 1);
	word->is_kept = new_bytes - 1 <= limit_bytes;
	if (word->is_kept)
		*size_bytes = new_bytes;
}

static void choose_words(ARRAY(struct command_word) words, size_t limit_bytes)
{
	size_t count = arrlenu(words), size_bytes = ELLIPSIS_BYTES + 1;
	/* The input of a program tends to come last. */
	for (enum word_rank rank = RANK_PROGRAM; rank <= RANK_OPERAND; rank++) {
		for (size_t i = count; i-- > 0;) {
			if (words[i].rank == rank)
				keep_if_it_fits(words, i, &size_bytes, limit_bytes);
		}
	}
	/* The rest is added from both ends, in unbroken runs, so that an option stays with its value. */
	bool grows_head = true, grows_tail = true;
	for (size_t head = 0, tail = count; head < tail && (grows_head || grows_tail);) {
		if (grows_head && !words[head].is_kept)
			keep_if_it_fits(words, head, &size_bytes, limit_bytes);
		grows_head = grows_head && words[head++].is_kept;
		if (grows_tail && !words[tail - 1].is_kept)
			keep_if_it_fits(words, tail - 1, &size_bytes, limit_bytes);
		grows_tail = grows_tail && words[--tail].is_kept;
	}
}

char *command_line_shorten(const char *command_line, size_t limit_bytes)
{
	if (strlen(command_line) <= limit_bytes)
		return copy_string(command_line);
	AUTO_FREE char *copy = copy_string(command_line);
	AUTO_ARRAY(struct command_word) words = split_words(copy, limit_bytes);
	choose_words(words, limit_bytes);
	char *text = allocate(limit_bytes + 1, 1), *end = text;
	FOR_EACH(word, words) {
		if (!word->is_kept && word != words && !word[-1].is_kept)
			continue;
		if (word != words)
			*end++ = ' ';
		if (!word->is_kept || word->lacks_start)
			end = stpcpy(end, ELLIPSIS);
		if (word->is_kept)
			end = mempcpy(end, word->text, word->length);
		if (word->is_kept && word->lacks_end)
			end = stpcpy(end, ELLIPSIS);
	}
	*end = '\0';
	return text;
}

char *command_line_from_arguments(const char *arguments, size_t size_bytes, bool has_gap)
{
	AUTO_FREE char *joined = allocate(size_bytes + ELLIPSIS_BYTES + 1, 1);
	size_t length = 0;
	for (size_t i = 0; i < size_bytes; i++) {
		if (has_gap && i == ARGUMENTS_HEAD_BYTES)
			length = (size_t)(stpcpy(joined + length, ELLIPSIS) - joined);
		joined[length++] = (char)(arguments[i] ?: ' ');
	}
	/* A process that sets its own title pads it to the length of the arguments. */
	while (length && joined[length - 1] == ' ')
		length--;
	if (!length)
		return NULL;
	AUTO_FREE char *printable = text_printable(joined, length);
	return command_line_shorten(printable, CATALOG_STRING_LIMIT);
}
