#include "base/notices.h"

#include <string.h>

#include "base/cleanup.h"

const char *notices_add(struct notices *notices, const char *format, ...)
{
	size_t limit = notices->limit ? notices->limit : NOTICES_DEFAULT_LIMIT;
	if (arrlenu(notices->lines) >= limit)
		return NULL;
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	FOR_EACH(line, notices->lines) {
		if (strcmp(*line, text) == 0)
			return NULL;
	}
	char *line = arrlenu(notices->lines) + 1 < limit ? TAKE(text) : copy_string("further notices are left out");
	arrput(notices->lines, line);
	return line;
}

void notices_add_all(struct notices *notices, ARRAY(char *const) lines)
{
	FOR_EACH(line, lines)
		notices_add(notices, "%s", *line);
}

void notices_move(struct notices *to, struct notices *from)
{
	notices_add_all(to, from->lines);
	notices_clear(from);
}

void notices_clear(struct notices *notices)
{
	strings_free(TAKE(notices->lines));
}
