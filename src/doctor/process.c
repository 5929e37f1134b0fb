/* Looks at a process's files as the recorder would, without attaching to it. */
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "binary/elf/usdt.h"
#include "binary/symbols.h"
#include "doctor/doctor.h"
#include "process/file_cache.h"
#include "process/live_system.h"

struct examination {
	struct mapping_origin origin;
	struct file_cache *cache;
	/* An array, in which each file stands once. */
	ARRAY(struct code_file *) files;
	bool has_jit_code;
};

static void visit_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct examination *examination = context;
	examination->origin.mapping = *mapping;
	AUTO(code_file_release) struct code_file *file = file_cache_find(examination->cache, &examination->origin);
	/* The kernel's own pages have names such as "[uprobes]". */
	examination->has_jit_code |=
		!file && (mapping->path[0] != '[' || strncmp(mapping->path, "[anon", strlen("[anon")) == 0);
	FOR_EACH(known, examination->files) {
		if (*known == file)
			return;
	}
	if (file && file->kind == MODULE_FILE)
		arrput(examination->files, TAKE(file));
}

static void diagnose_markers(ARRAY(struct code_file *const) files, ARRAY(struct finding) *findings)
{
	bool has_markers = false;
	FOR_EACH(file, files) {
		AUTO(usdt_free_probes)
		ARRAY(struct usdt_probe) probes = (*file)->binary ? usdt_read_probes((*file)->binary) : NULL;
		const char *other_provider = NULL;
		FOR_EACH(probe, probes)
			other_provider = strcmp(probe->provider, "spperf") != 0 ? probe->provider : other_provider;
		if (usdt_find_probe(probes, "spperf", "span_begin")) {
			has_markers = true;
			findings_add(findings, "markers", VERDICT_OK, NULL, "in %s", (*file)->path);
		}
		if (other_provider)
			findings_add(findings, "probes", VERDICT_OK, NULL, "of '%s' in %s, for --span-usdt",
			             other_provider, (*file)->path);
	}
	if (!has_markers)
		findings_add(
			findings, "markers", VERDICT_LIMITED,
			"mark the code with <spperf.h>, or record with --span-func, --span-usdt or --runtime-spans",
			"none, so there are samples but no spans");
}

static void diagnose_symbols(ARRAY(struct code_file *const) files, ARRAY(struct finding) *findings)
{
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	size_t named = 0, with_lines = 0;
	FOR_EACH(entry, files) {
		struct code_file *file = *entry;
		if (!file->binary) {
			findings_add(findings, "symbols", VERDICT_LIMITED, "sudo spperf record ...",
			             "%s cannot be opened", file->path);
			continue;
		}
		AUTO(symbols_free)
		struct symbols *symbols = symbols_create(search, file->binary, file->path, file->root);
		enum symbol_quality quality = symbols_quality(symbols);
		named += quality >= QUALITY_FUNCTIONS;
		with_lines += quality == QUALITY_LINES;
		if (quality < QUALITY_FUNCTIONS)
			findings_add(findings, "symbols", VERDICT_LIMITED,
			             "install the debug package (-dbgsym, -debuginfo), set DEBUGINFOD_URLS, or record "
			             "with --debug-dir",
			             "%s is stripped", file->path);
	}
	if (named)
		findings_add(findings, "symbols", VERDICT_OK, NULL,
		             "%zu of %zu file%s with function names, %zu with lines too", named, arrlenu(files),
		             plural(arrlenu(files)), with_lines);
	ARRAY(char *) notices = debug_search_take_notices(search);
	FOR_EACH(notice, notices)
		findings_add(findings, "symbols", VERDICT_LIMITED, NULL, "%s", *notice);
	strings_free(notices);
}

static void diagnose_jit(const struct target_root *root, uint32_t inner_pid, ARRAY(struct finding) *findings)
{
	AUTO_FREE char *path = format_string("/tmp/perf-%u.map", inner_pid);
	AUTO_CLOSE int fd = -1;
	error_free(target_root_open_file(root, path, &fd));
	if (fd >= 0)
		findings_add(findings, "JIT", VERDICT_OK, NULL, "%s names the generated code", path);
	else
		findings_add(
			findings, "JIT", VERDICT_LIMITED,
			"node --perf-basic-prof; jcmd PID Compiler.perfmap; DOTNET_PerfMapEnabled=1; mono --jitmap",
			"it has generated code, and no %s to name it", path);
}

static void diagnose_files(const struct examination *examination, const struct process_status *status,
                           ARRAY(struct finding) *findings)
{
	const struct binary *program = examination->files ? examination->files[0]->binary : NULL;
	if (program && !binary_is_native(program))
		findings_add(findings, "process", VERDICT_BROKEN, "build it as a 64-bit program for this processor",
		             "%u (%s) is not a native 64-bit program", status->pid, status->name);
	else
		findings_add(findings, "process", VERDICT_OK, NULL, "%u (%s)", status->pid, status->name);
	diagnose_markers(examination->files, findings);
	diagnose_symbols(examination->files, findings);
	if (examination->has_jit_code && examination->origin.root)
		diagnose_jit(examination->origin.root, status->inner_pid, findings);
}

void diagnose_process(uint32_t pid, ARRAY(struct finding) *findings)
{
	struct process_status status;
	if (!procfs_status(pid, &status) || status.is_zombie) {
		findings_add(findings, "process", VERDICT_BROKEN, "find its id with pgrep or ps", "%u: no such process",
		             pid);
		return;
	}
	uint32_t tid = procfs_live_thread(status.pid) ?: status.pid;
	struct examination examination = { .origin = { .pid = status.pid, .tid = tid },
		                           .cache = file_cache_create(&live_system, SIZE_MAX) };
	examination.origin.root = file_cache_root(examination.cache, tid);
	if (procfs_visit_mappings(tid, visit_mapping, &examination))
		diagnose_files(&examination, &status, findings);
	else
		findings_add(findings, "process", VERDICT_BROKEN, "sudo spperf doctor -p PID",
		             "cannot look into %u (%s): %m", pid, status.name);

	FOR_EACH(file, examination.files)
		code_file_release(*file);
	arrfree(examination.files);
	target_root_release(examination.origin.root);
	file_cache_release(examination.cache);
}
