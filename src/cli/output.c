#include "cli/output.h"

#include <signal.h>
#include <string.h>

#include "recording/reader.h"

void ignore_file_size_signal(void)
{
	signal(SIGXFSZ, SIG_IGN);
}

struct error *open_unless_recording(const char *path, struct atomic_file **out)
{
	if (strcmp(path, "-") != 0 && path_holds_recording(path))
		return error_usage("%s is a recording, which -o would overwrite (give -o another name)", path);
	return atomic_file_open(path, out);
}
