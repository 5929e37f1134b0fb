/*
 * speedscope is a page that works from disk. Given `#localProfilePath=SCRIPT`, it runs that script, which hands it the
 * profile. Since not every opener passes on what follows a `#`, a page of our own leads there.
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

/* An opener that fails does so at once. One that is still running has most likely become the browser. */
#define OPENER_PATIENCE_NS NS_PER_SECOND

#define KEEP_SECONDS (24 * 3600)

struct view_settings {
	const char *speedscope;
	bool full;
	struct reading_settings reading;
};

static const struct option_spec options[] = {
	{ "speedscope", OPTION_STRING(struct view_settings, speedscope), .value_name = "FOLDER",
	  .completion = COMPLETE_FOLDER, .help = "Where the npm package speedscope is, if it is not found by itself" },
	{ "full", OPTION_FLAG(struct view_settings, full), .help = "Keep everything, even if speedscope may not cope" },
	{ 0 },
};

/* The absolute path of speedscope's page in the package at `folder` + `rest`, or NULL. */
static char *page_in(const char *folder, const char *rest)
{
	AUTO_FREE char *path = format_string("%s%s/dist/release/index.html", folder, rest);
	return realpath(path, NULL);
}

/* As Node finds a package: from here upwards. */
static char *find_local_page(void)
{
	AUTO_FREE char *folder = getcwd(NULL, 0);
	for (char *end = folder ? folder + strlen(folder) : NULL; end; end = strrchr(folder, '/')) {
		*end = '\0';
		char *page = page_in(folder, "/node_modules/speedscope");
		if (page)
			return page;
	}
	return NULL;
}

/* npm links the package's bin/cli.mjs into a folder of the PATH. */
static char *find_global_page(void)
{
	AUTO_FREE char *folders = copy_string(getenv("PATH"));
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *link = format_string("%s/speedscope", folder);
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

static struct error *find_speedscope(const char *folder, char **page)
{
	if (folder) {
		*page = page_in(folder, "");
		return *page ? NULL : error_new("%s is not the npm package speedscope: it has no dist/release", folder);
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
		AUTO_CLOSE int folder = open(*path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		struct stat status;
		if (folder < 0 || fstat(folder, &status) != 0 || status.st_uid != geteuid() ||
		    status.st_mtime > time(NULL) - KEEP_SECONDS)
			continue;
		unlinkat(folder, "profile.js", 0);
		unlinkat(folder, "index.html", 0);
		rmdir(*path);
	}
	globfree(&found);
}

static struct error *make_private_folder(char **folder)
{
	const char *temporary = getenv("TMPDIR") && *getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
	remove_old_views(temporary);
	AUTO_FREE char *path = format_string("%s/spperf-view-XXXXXX", temporary);
	if (!mkdtemp(path) || !(*folder = realpath(path, NULL)))
		return error_from_errno("cannot create a folder in %s", temporary);
	return NULL;
}

/* speedscope takes the file in base64, which the script makes from a string. */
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

/* With all but letters, digits, `-._~` and slashes percent-encoded, a path is safe in a URL and in HTML. */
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

static struct error *write_leading_page(const char *path, const char *speedscope, const char *script)
{
	AUTO_FREE char *speedscope_url = encode_path(speedscope);
	/* speedscope decodes the parameter, and then uses it in a URL. */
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
	/* The browser must not hold on to our output, or a pipe from spperf would never end. */
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	char *arguments[] = { is_set("BROWSER") ? getenv("BROWSER") : "xdg-open", page, NULL };
	pid_t pid;
	int failure = posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);

	int status = 0;
	uint64_t deadline_ns = monotonic_ns() + OPENER_PATIENCE_NS;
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

	AUTO_FREE char *folder = NULL;
	TRY(make_private_folder(&folder));
	AUTO_FREE char *script = format_string("%s/profile.js", folder);
	AUTO_FREE char *page = format_string("%s/index.html", folder);
	TRY(write_script(reading.query, settings->full, script));
	TRY(write_leading_page(page, speedscope, script));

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
	               "leaves the machine. The browser is $BROWSER, or else the desktop's own. Without a display, it "
	               "only prints what to open.",
	.examples = {
		{ "spperf view", "Open spperf.data" },
		{ "spperf view --span request --pick slowest", "Look at the slowest request" },
	},
	.operands = OPERANDS_RECORDINGS,
	.groups = { { "Options", options, 0 }, READING_GROUP(struct view_settings, reading) },
	.settings_bytes = sizeof(struct view_settings),
	.run = run,
};
