#include <string.h>

#include "base/array.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "doctor/doctor.h"

struct doctor_settings {
	ARRAY(uint32_t) pids;
	bool json;
};

static const struct option_spec options[] = {
	{ "pid", 'p', OPTION_PIDS(struct doctor_settings, pids),
	  .help = "Also check the markers and symbols of these processes" },
	{ "json", OPTION_FLAG(struct doctor_settings, json), .help = "Print JSON" },
	{ 0 },
};

static const struct {
	const char *name;
	const char *colour;
} verdicts[VERDICT_END] = { { "ok", "\033[32m" }, { "limited", "\033[33m" }, { "broken", "\033[1;31m" } };

static void print_text(ARRAY(const struct finding) findings)
{
	bool has_colour = terminal_has_colour(stdout);
	FOR_EACH(finding, findings) {
		AUTO_FREE char *text = text_printable(finding->text, strlen(finding->text));
		printf("%s%-8s%s %-15s %s\n", has_colour ? verdicts[finding->verdict].colour : "",
		       verdicts[finding->verdict].name, has_colour ? "\033[0m" : "", finding->topic, text);
		bool is_repeated = finding < &arrlast(findings) && finding[1].remedy == finding->remedy;
		if (finding->remedy && !is_repeated)
			printf("%24s fix: %s\n", "", finding->remedy);
	}
}

static void print_json(ARRAY(const struct finding) findings)
{
	struct json *json = json_start(stdout, JSON_INDENTED);
	json_begin_object(json, NULL);
	json_begin_array(json, "checks");
	FOR_EACH(finding, findings) {
		json_begin_object(json, NULL);
		json_string(json, "name", finding->topic);
		json_string(json, "status", verdicts[finding->verdict].name);
		json_string(json, "detail", finding->text);
		json_string(json, "fix", finding->remedy);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
	json_finish(json);
}

static struct error *run(struct invocation *invocation)
{
	const struct doctor_settings *settings = invocation->settings;
	AUTO(findings_free) ARRAY(struct finding) findings = NULL;
	struct machine_facts facts = examine_machine();
	diagnose_machine(&facts, &findings);
	FOR_EACH(pid, settings->pids)
		diagnose_process(*pid, &findings);
	(settings->json ? print_json : print_text)(findings);

	fflush(stdout);
	FOR_EACH(finding, findings) {
		if (finding->verdict == VERDICT_BROKEN)
			return error_remedy(error_new("recording will not work: %s", finding->text), "%s",
			                    finding->remedy);
	}
	return NULL;
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Check what this machine allows, and how to fix what it does not",
	.usage = "[-p PID] [--json]",
	.description = "Checks the kernel, BTF, lockdown, seccomp, capabilities, perf_event_paranoid, the PMU, uprobes "
		       "and the clock source, and gives the fix for each problem. It loads the BPF programs of every "
		       "event source, attaches them to an idle child process of its own, and changes nothing else. Run "
		       "it as you would run `record`: with sudo or without.\n"
		       "A check is `ok`, `limited` if a recording would show less than it could, or `broken` if "
		       "recording would fail. The exit status is 1 only if a check is `broken`.",
	.examples = { { "sudo spperf doctor", "Check the machine" },
	              { "sudo spperf doctor -p 4182", "See whether a process has markers and symbols" } },
	.groups = { { "Options", options, 0 } },
	.settings_bytes = sizeof(struct doctor_settings),
	.run = run,
};
