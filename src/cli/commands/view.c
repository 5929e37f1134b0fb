/*
 * speedscope is a web page that works from local files. Given `#localProfilePath=SCRIPT`, it runs that script, which
 * passes it the profile. Not every program that opens URLs preserves the part after `#`, so spperf opens a page of its
 * own that redirects there.
 */
#include <curl/curl.h>
#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/reading.h"
#include "export/format.h"

/*
 * How long to wait for xdg-open or $BROWSER to fail. If it is still running by then, it has most likely become the
 * browser.
 */
#define OPENER_TIMEOUT_NS NS_PER_SECOND

#define KEEP_SECONDS (24 * 3600)

struct view_settings {
	const char *speedscope;
	bool full;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "speedscope", OPTION_STRING(struct view_settings, speedscope), .value_name = "DIR",
	  .completion = COMPLETE_DIRECTORY,
	  .help = "The directory of the npm package speedscope, if spperf does not find it" },
	{ "full", OPTION_FLAG(struct view_settings, full),
	  .help = "Do not reduce the profile, even if it may be too large for speedscope" },
	{ 0 },
};

/* The absolute path of speedscope's page in the package at `directory` + `rest`, or NULL. */
static char *page_in(const char *directory, const char *rest)
{
	AUTO_FREE char *path = format_string("%s%s/dist/release/index.html", directory, rest);
	return realpath(path, NULL);
}

/* Searches node_modules in the current directory and its parents, as Node does. */
static char *find_local_page(void)
{
	AUTO_FREE char *directory = getcwd(NULL, 0);
	for (char *end = directory ? directory + strlen(directory) : NULL; end; end = strrchr(directory, '/')) {
		*end = '\0';
		char *page = page_in(directory, "/node_modules/speedscope");
		if (page)
			return page;
	}
	return NULL;
}

/* Finds a global installation through the link to the package's bin/cli.mjs that npm puts on the PATH. */
static char *find_global_page(void)
{
	AUTO_FREE char *directories = copy_string(getenv("PATH"));
	for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
		AUTO_FREE char *link = format_string("%s/speedscope", directory);
		AUTO_FREE char *program = realpath(link, NULL);
		if (!program)
			continue;
		*strrchr(program, '/') = '\0';
		char *page = page_in(program, "/..");
		if (page)
			return page;
	}
	return NULL;
}

static struct error *find_speedscope(const char *directory, char **page)
{
	if (directory) {
		*page = page_in(directory, "");
		return *page ? NULL
		             : error_new("%s is not the npm package speedscope: it has no dist/release", directory);
	}
	if ((*page = find_local_page()) || (*page = find_global_page()))
		return NULL;
	return error_new("speedscope is not installed (run `npm install --global speedscope`; or run `spperf export` "
	                 "and open the file at https://www.speedscope.app)");
}

/* The browser reads the files after spperf has ended, so they are left for a later run to remove. */
static void remove_old_views(const char *temporary)
{
	AUTO_FREE char *pattern = format_string("%s/spperf-view-??????", temporary);
	glob_t found;
	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return;
	for (char **path = found.gl_pathv; *path; path++) {
		AUTO_CLOSE int directory = open(*path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;
		if (directory < 0 || fstat(directory, &status) != 0 || status.st_uid != geteuid() ||
		    status.st_mtime > time(NULL) - KEEP_SECONDS)
			continue;
		unlinkat(directory, "profile.js", 0);
		unlinkat(directory, "index.html", 0);
		rmdir(*path);
	}
	globfree(&found);
}

static struct error *make_private_directory(char **directory)
{
	const char *temporary = getenv("TMPDIR") && *getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
	remove_old_views(temporary);
	AUTO_FREE char *path = format_string("%s/spperf-view-XXXXXX", temporary);
	if (!mkdtemp(path) || !(*directory = realpath(path, NULL)))
		return error_from_errno("cannot create a directory in %s", temporary);
	return NULL;
}

/* speedscope expects the profile in base64. The script holds it as a string, and has the browser encode it. */
static struct error *write_script(struct query *query, bool full, const char *path)
{
	AUTO_FREE char *profile = NULL;
	size_t length = 0;
	FILE *memory = open_memstream(&profile, &length);
	struct error *error = speedscope_write(&(struct export_request){ .query = query, .out = memory, .full = full });
	fclose(memory);
	TRY(error);

	AUTO(atomic_file_free) struct atomic_file *file = NULL;
	TRY(atomic_file_open(path, &file));
	FILE *out = atomic_file_stream(file);
	fputs("\ufeff{\nconst reader = new FileReader();\n"
	      "reader.onload = () => speedscope.loadFileFromBase64('spperf.speedscope.json', "
	      "reader.result.split(',')[1]);\nreader.readAsDataURL(new Blob([",
	      out);
	struct json *json = json_start(out, JSON_COMPACT);
	json_bytes(json, NULL, profile, length - strlen("\n"));
	json_finish(json);
	fputs("]));\n}\n", out);
	return atomic_file_commit(file);
}

/*
 * Percent-encodes everything except letters, digits, `-._~` and slashes, which makes a path safe in a URL and in HTML.
 */
static char *encode_path(const char *path)
{
	char *escaped = curl_easy_escape(NULL, path, 0);
	char *encoded = copy_string(escaped);
	curl_free(escaped);
	for (char *slash = encoded; (slash = strstr(slash, "%2F"));) {
		*slash++ = '/';
		memmove(slash, slash + 2, strlen(slash + 2) + 1);
	}
	return encoded;
}

static struct error *write_redirect_page(const char *path, const char *speedscope, const char *script)
{
	AUTO_FREE char *speedscope_url = encode_path(speedscope);
	/* The path is encoded twice, because speedscope decodes the parameter and then uses the result as a URL. */
	AUTO_FREE char *script_url = encode_path(script);
	AUTO_FREE char *parameter = encode_path(script_url);
	AUTO(atomic_file_free) struct atomic_file *file = NULL;
	TRY(atomic_file_open(path, &file));
	fprintf(atomic_file_stream(file),
	        "<!doctype html>\n<title>spperf</title>\n"
	        "<meta http-equiv=\"refresh\" content=\"0; url=file://%s#localProfilePath=%s\">\n",
	        speedscope_url, parameter);
	return atomic_file_commit(file);
}

static bool is_set(const char *variable)
{
	return getenv(variable) && *getenv(variable);
}

static bool start_browser(char *page)
{
	if (!is_set("BROWSER") && !is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY"))
		return false;
	/* The browser must not inherit spperf's stdout or stderr, or a pipe from spperf would never reach its end. */
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	char *arguments[] = { is_set("BROWSER") ? getenv("BROWSER") : "xdg-open", page, NULL };
	pid_t pid;
	int failure = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);

	int status = 0;
	uint64_t deadline_ns = monotonic_ns() + OPENER_TIMEOUT_NS;
	while (!failure && waitpid(pid, &status, WNOHANG) == 0 && monotonic_ns() < deadline_ns)
		usleep(10000);
	if (failure || status)
		print_warning("cannot start a browser with %s: %s", arguments[0],
		              failure ? strerror(failure) : "it failed");
	return !failure && !status;
}

static struct error *run(struct invocation *invocation)
{
	ignore_file_size_signal();
	const struct view_settings *settings = invocation->settings;
	AUTO_READING struct reading reading = { 0 };
	TRY(reading_open(&reading, &settings->reading, invocation->operands, invocation->operand_count));
	AUTO_FREE char *speedscope = NULL;
	TRY(find_speedscope(settings->speedscope, &speedscope));

	AUTO_FREE char *directory = NULL;
	TRY(make_private_directory(&directory));
	AUTO_FREE char *script = format_string("%s/profile.js", directory);
	AUTO_FREE char *page = format_string("%s/index.html", directory);
	TRY(write_script(reading.query, settings->full, script));
	TRY(write_redirect_page(page, speedscope, script));

	if (start_browser(page))
		print_line("Opened in your browser:");
	else
		print_line("Open this in a browser on this machine (for another machine, use `spperf export`):");
	AUTO_FREE char *url = encode_path(page);
	printf("file://%s\n", url);
	return NULL;
}

const struct command view_command = {
	.name = "view",
	.summary = "Open a recording in speedscope",
	.usage = "[OPTIONS] [FILE...]",
	.description = "Opens the recording in the npm package speedscope, installed in node_modules or globally. Nothing "
	               "leaves the machine. The browser is $BROWSER, or else the desktop's default. Without a display, it "
	               "only prints the URL to open.",
	.examples = {
		{ "spperf view", "Open spperf.data" },
		{ "spperf view --span request --pick slowest", "Look at the slowest request" },
	},
	.operands = OPERANDS_RECORDINGS,
	.groups = { { "Options", options, 0 }, READING_GROUP(struct view_settings, reading) },
	.settings_bytes = sizeof(struct view_settings),
	.run = run,
};
