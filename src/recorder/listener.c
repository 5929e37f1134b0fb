#include "recorder/listener.h"

#include "base/cleanup.h"
#include "base/memory.h"

void listener_message(const struct recorder_listener *listener, enum recorder_message_kind kind, const char *format,
                      ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	listener->message(listener->context, kind, text);
}
