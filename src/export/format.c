#include "export/format.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

static const struct export_format formats[] = {
	{
		.name = "speedscope",
		.file_name = "spperf.speedscope.json",
		.uses_stdout = STDOUT_NEVER,
		.advice = "open it at https://www.speedscope.app, or run `spperf view`",
		.write = speedscope_write,
	},
	{
		.name = "folded",
		.uses_stdout = STDOUT_ALWAYS,
		.endings = { ".folded", ".collapsed" },
		.write = folded_write,
	},
	{
		.name = "chrome",
		.file_name = "spperf.trace.json",
		.uses_stdout = STDOUT_UNLESS_TERMINAL,
		.endings = { ".trace.json", ".chrome.json" },
		.advice = "open it at https://ui.perfetto.dev",
		.write = chrome_write,
	},
	{
		.name = "pprof",
		.file_name = "spperf.pb.gz",
		.uses_stdout = STDOUT_UNLESS_TERMINAL,
		.endings = { ".pb.gz", ".pprof" },
		.advice = "open it with `go tool pprof`",
		.write = pprof_write,
	},
	{
		.name = "svg",
		.file_name = "spperf.svg",
		.uses_stdout = STDOUT_UNLESS_TERMINAL,
		.endings = { ".svg" },
		.advice = "open it in a browser",
		.write = svg_write,
	},
	{
		.name = "html",
		.file_name = "spperf.html",
		.uses_stdout = STDOUT_UNLESS_TERMINAL,
		.endings = { ".html", ".htm" },
		.advice = "open it in a browser",
		.write = html_write,
	},
};

const struct export_format *export_format_at(size_t index)
{
	return index < COUNT_OF(formats) ? &formats[index] : NULL;
}

bool path_has_suffix(const char *path, const char *ending)
{
	return strlen(path) >= strlen(ending) && strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

const struct export_format *export_format_of_path(const char *path)
{
	for (const struct export_format *format = formats; format < formats + COUNT_OF(formats); format++)
		for (const char *const *ending = format->endings; *ending; ending++)
			if (path_has_suffix(path, *ending))
				return format;
	return &formats[0];
}
