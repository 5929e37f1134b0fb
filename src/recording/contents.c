#include "recording/contents.h"

#include "base/cleanup.h"
#include "base/text.h"

void recording_warn(struct recording *recording, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	AUTO_FREE char *printable = text_printable(text, strlen(text));
	notices_add(&recording->warnings, "%s", printable);
}
