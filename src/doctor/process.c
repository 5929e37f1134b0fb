#include "doctor/process.h"

#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "binary/elf/usdt.h"
#include "binary/symbols.h"
#include "process/file_cache.h"
#include "process/live_system.h"
#include "process/text_copy.h"
#include "runtime/perf_map/jitdump.h"
#include "runtime/perf_map/map_file.h"
#include "runtime/runtime.h"

/* The code that a process has mapped, as found by visiting its executable mappings. */
struct mapped_code {
	struct mapping_origin origin;
	struct file_cache *cache;
	/* The mapped files, each listed once, in the order of their first mappings. Each holds a reference. */
	ARRAY(struct code_file *) files;
	ARRAY(struct mapped_range) copy_candidates;
	bool has_jit_code;
	/* Lists the jitdump files among the mappings. */
	struct jit_code *jit;
};

/* Returns a new reference to the file of the mapping that is being visited, or NULL for JIT code. */
static struct code_file *find_file(const struct mapped_code *mapped_code)
{
	const struct mapping_origin *origin = &mapped_code->origin;
	struct text_copy copy = { 0 };
	FOR_EACH(candidate, mapped_code->copy_candidates)
		if (candidate->start == origin->mapping.start)
			copy = text_copy_find(&live_system, mapped_code->cache, origin);
	struct code_file *file = copy.ranges ? TAKE(copy.file) : file_cache_find(mapped_code->cache, origin);
	text_copy_deinit(&copy);
	return file;
}

static void visit_mapping(void *context, const struct kernel_mapping *mapping)
{
	struct mapped_code *mapped_code = context;
	mapped_code->origin.mapping = *mapping;
	if (jitdump_pid_in_path(mapping->path)) {
		jit_code_add_dump(mapped_code->jit, mapping->path, false);
		return;
	}
	AUTO(code_file_release) struct code_file *file = find_file(mapped_code);
	mapped_code->has_jit_code |= !file;
	FOR_EACH(known, mapped_code->files) {
		if (*known == file)
			return;
	}
	if (file && file->kind == MODULE_FILE)
		arrput(mapped_code->files, TAKE(file));
}

static enum language runtime_language_of(const struct code_file *file)
{
	return file->binary ? runtimes_recognize(supported_runtimes, file->binary) : LANGUAGE_NONE;
}

/* What the runtimes among a process's files do. */
struct found_runtimes {
	bool has_any;
	bool has_jit_compiler;
};

static struct found_runtimes diagnose_runtimes(ARRAY(struct code_file *const) files, ARRAY(struct finding) *findings)
{
	struct found_runtimes found = { 0 };
	FOR_EACH(file, files) {
		enum language language = runtime_language_of(*file);
		if (!language)
			continue;
		found.has_any = true;
		found.has_jit_compiler |= language != LANGUAGE_PYTHON;
		findings_add(
			findings, "runtime", VERDICT_OK, NULL,
			"%s, in %s: its functions are named without any flag, unless `record` says that it does not "
			"know the version",
			language_name(language), (*file)->path);
	}
	return found;
}

static void diagnose_markers(ARRAY(struct code_file *const) files, bool has_runtime, ARRAY(struct finding) *findings)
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
		findings_add(findings, "markers", VERDICT_LIMITED,
		             has_runtime ? "record with --requests or --runtime-spans"
		                         : "mark the code with <spperf.h>, or record with --span-func, --span-usdt or "
		                           "--runtime-spans",
		             "no markers found, so a recording has samples but no spans");
}

static void diagnose_symbols(ARRAY(struct code_file *const) files, ARRAY(struct finding) *findings)
{
	AUTO(debug_search_free) struct debug_search *search = debug_search_create(NULL, 0);
	size_t with_functions = 0, with_lines = 0;
	FOR_EACH(entry, files) {
		struct code_file *file = *entry;
		if (!file->binary) {
			findings_add(findings, "symbols", VERDICT_LIMITED, NULL, "cannot open %s: %s", file->path,
			             file->problem);
			continue;
		}
		AUTO(symbols_free)
		struct symbols *symbols = symbols_create(search, file->binary, file->path, file->root);
		enum symbol_quality quality = symbols_quality(symbols);
		with_functions += quality >= QUALITY_FUNCTIONS;
		with_lines += quality == QUALITY_LINES;
		if (quality < QUALITY_FUNCTIONS && runtime_language_of(file))
			findings_add(findings, "symbols", VERDICT_OK, NULL,
			             "%s is stripped, which matters only for the runtime's own native frames",
			             file->path);
		else if (quality < QUALITY_FUNCTIONS)
			findings_add(findings, "symbols", VERDICT_LIMITED,
			             "install the debug package (-dbgsym, -debuginfo), set DEBUGINFOD_URLS, or record "
			             "with --debug-dir",
			             "%s is stripped", file->path);
	}
	if (with_functions)
		findings_add(findings, "symbols", VERDICT_OK, NULL,
		             "%zu of %zu file%s with function names, %zu with lines too", with_functions,
		             arrlenu(files), plural(arrlenu(files)), with_lines);
	ARRAY(char *) notices = debug_search_take_notices(search);
	FOR_EACH(notice, notices)
		findings_add(findings, "symbols", VERDICT_LIMITED, NULL, "%s", *notice);
	strings_free(notices);
}

static void diagnose_jitdump(const struct mapping_origin *origin, struct jit_code *jit, ARRAY(struct finding) *findings)
{
	jit->pid = origin->pid;
	AUTO(jitdump_free)
	struct jitdump *dump = jitdump_create(jit, origin->root, live_system.identify(origin->pid), SIZE_MAX);
	size_t name_count = jitdump_update(dump);
	const char *path = jit->dumps[jit->dump_count - 1].path;
	struct notices problems = { 0 };
	if (jitdump_add_problems(dump, &problems))
		findings_add(findings, "JIT", VERDICT_LIMITED, NULL, "%s", problems.lines[0]);
	else if (name_count)
		findings_add(findings, "JIT", VERDICT_OK, NULL, "%s has symbols for the JIT-compiled code", path);
	else
		findings_add(findings, "JIT", VERDICT_LIMITED, NULL, "%s has no symbols yet", path);
	notices_clear(&problems);
}

static void diagnose_jit(const struct mapping_origin *origin, ARRAY(struct finding) *findings)
{
	struct process_identity identity = live_system.identify(origin->pid);
	AUTO_FREE char *path = format_string("/tmp/perf-%u.map", identity.inner_pid);
	AUTO(perf_map_free)
	struct perf_map *map = perf_map_create(origin->root, identity.inner_pid, identity.started_unix_ns);
	size_t name_count = perf_map_update(map);
	AUTO_FREE char *problem = perf_map_problem(map);
	if (problem)
		findings_add(findings, "JIT", VERDICT_LIMITED, NULL, "%s", problem);
	else if (name_count)
		findings_add(findings, "JIT", VERDICT_OK, NULL, "%s has symbols for the JIT-compiled code", path);
	else
		findings_add(findings, "JIT", VERDICT_LIMITED,
		             "have the runtime write one: DOTNET_PerfMapEnabled=3 DOTNET_ReadyToRun=0; mono --jitmap",
		             "the process has JIT-compiled code, but no %s to symbolize it", path);
}

static void diagnose_files(const struct mapped_code *mapped_code, const struct process_status *status,
                           ARRAY(struct finding) *findings)
{
	const struct binary *program = mapped_code->files ? mapped_code->files[0]->binary : NULL;
	if (program && !binary_is_native(program))
		findings_add(findings, "process", VERDICT_BROKEN, "build it as a 64-bit program for this processor",
		             "%u (%s) is not a native 64-bit program", status->pid, status->name);
	else
		findings_add(findings, "process", VERDICT_OK, NULL, "%u (%s)", status->pid, status->name);
	struct found_runtimes runtimes = diagnose_runtimes(mapped_code->files, findings);
	diagnose_markers(mapped_code->files, runtimes.has_any, findings);
	diagnose_symbols(mapped_code->files, findings);
	if (mapped_code->jit->dump_count && mapped_code->origin.root)
		diagnose_jitdump(&mapped_code->origin, mapped_code->jit, findings);
	else if (mapped_code->has_jit_code && !runtimes.has_jit_compiler && mapped_code->origin.root)
		diagnose_jit(&mapped_code->origin, findings);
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
	struct mapped_code mapped_code = { .origin = { .pid = status.pid, .tid = tid },
		                           .cache = file_cache_create(&live_system, (struct runtime_recognizer){ 0 },
		                                                      SIZE_MAX) };
	mapped_code.jit = jit_code_create();
	mapped_code.origin.root = file_cache_root(mapped_code.cache, tid);
	mapped_code.copy_candidates = text_copy_find_candidates(&live_system, tid);
	if (procfs_visit_mappings(tid, visit_mapping, &mapped_code))
		diagnose_files(&mapped_code, &status, findings);
	else
		findings_add(findings, "process", VERDICT_BROKEN, "sudo spperf doctor -p PID",
		             "cannot read the memory mappings of %u (%s): %m", pid, status.name);

	FOR_EACH(file, mapped_code.files)
		code_file_release(*file);
	arrfree(mapped_code.files);
	jit_code_free(mapped_code.jit);
	arrfree(mapped_code.copy_candidates);
	target_root_release(mapped_code.origin.root);
	file_cache_release(mapped_code.cache);
}
