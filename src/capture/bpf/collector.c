#include "capture/bpf/collector.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/threads.h"
#include "capture/bpf/reduced_btf.h"
#include "capture/uprobes/attach.h"

_Static_assert((int)BPF_LOSS_SAMPLES == LOSS_SAMPLES && (int)BPF_LOSS_SPAN_EVENTS == LOSS_SPAN_EVENTS &&
                       (int)BPF_LOSS_WAITS == LOSS_WAITS && (int)BPF_LOSS_ALLOCATIONS == LOSS_ALLOCATIONS &&
                       (int)BPF_LOSS_PROCESSES == LOSS_PROCESSES,
               "the programs count losses by the model's numbers");
_Static_assert((int)BPF_CAUSE_FULL_RING == CAUSE_FULL_RING && (int)BPF_CAUSE_KERNEL_BUSY == CAUSE_KERNEL_BUSY &&
                       (int)BPF_CAUSE_KERNEL_MEMORY == CAUSE_KERNEL_MEMORY && (int)BPF_CAUSE_LIMIT == CAUSE_LIMIT &&
                       (int)BPF_CAUSE_TARGET_BUFFER == CAUSE_TARGET_BUFFER && (int)BPF_CAUSE_STATED == CAUSE_STATED,
               "the programs name causes by the model's numbers");

struct collector {
	struct collector_bpf *skeleton;
	/* The kernel's BTF. It is read when it is first needed, and freed when the programs are loaded. */
	struct btf *kernel_types;
	/* The file in memory from which libbpf reads the reduced BTF while it loads the programs, or -1. */
	int reduced_types_fd;
	ARRAY(struct bpf_link *) links;
	/* The probes that collector_try_uprobes() has attached. */
	ARRAY(struct probe_link) trial_uprobes;
	struct bpf_refusal refusal;
};

/* Collects libbpf's warnings while this thread loads the programs. libbpf's print callback takes no context. */
static _Thread_local FILE *load_warnings;

static __attribute__((format(printf, 2, 0))) int print_libbpf(enum libbpf_print_level level, const char *format,
                                                              va_list arguments)
{
	if (level == LIBBPF_DEBUG)
		return 0;
	AUTO_FREE char *text = format_string_list(format, arguments);
	if (load_warnings && level == LIBBPF_WARN)
		fputs(text, load_warnings);
	return getenv("SPPERF_DEBUG") ? fputs(text, stderr) : 0;
}

static bool has_kernel_type(struct collector *collector, const char *name, uint32_t kind)
{
	if (!collector->kernel_types)
		collector->kernel_types = btf__parse_raw(KERNEL_BTF);
	return collector->kernel_types && btf__find_by_name_kind(collector->kernel_types, name, kind) > 0;
}

/* Opens the BPF object so that libbpf relocates it against a reduced BTF. Returns NULL if that cannot be done. */
static struct collector_bpf *open_with_reduced_types(struct collector *collector)
{
	/*
	 * libbpf does not search the types of modules if it is given a BTF file. Of the code whose types the programs
	 * use, only that of UNIX sockets can be a module.
	 */
	if (!has_kernel_type(collector, "unix_sock", BTF_KIND_STRUCT))
		return NULL;
	AUTO_CLOSE int fd = memfd_create("spperf-btf", MFD_CLOEXEC);
	AUTO_FREE char *path = format_string("/proc/self/fd/%d", fd);
	if (fd < 0 || access(path, R_OK) != 0)
		return NULL;
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = path);
	struct collector_bpf *skeleton = collector_bpf__open_opts(&options);
	if (!skeleton)
		return NULL;
	AUTO(btf__free) struct btf *reduced = btf_reduce(collector->kernel_types, bpf_object__btf(skeleton->obj));
	uint32_t size_bytes;
	const void *bytes = reduced ? btf__raw_data(reduced, &size_bytes) : NULL;
	if (!bytes || write(fd, bytes, size_bytes) != (ssize_t)size_bytes) {
		collector_bpf__destroy(skeleton);
		return NULL;
	}
	collector->reduced_types_fd = take_fd(&fd);
	return skeleton;
}

static void free_kernel_types(struct collector *collector)
{
	btf__free(TAKE(collector->kernel_types));
	if (collector->reduced_types_fd >= 0)
		close(take_fd(&collector->reduced_types_fd));
}

struct error *collector_create(const struct capture_options *options, struct collector **out)
{
	struct collector_settings settings = {
		.scope = options->whole_machine ? SCOPE_MACHINE
		         : options->cgroup_path ? SCOPE_CGROUP
		                                : SCOPE_PROCESSES,
		.recorder_pid = (uint32_t)getpid(),
		.follows_children = !options->no_children,
		.uses_frame_pointers = options->unwind == UNWIND_FRAME_POINTERS,
	};
	libbpf_set_print(print_libbpf);
	struct collector *collector = NEW(struct collector);
	collector->reduced_types_fd = -1;
	struct collector_bpf *skeleton = open_with_reduced_types(collector) ?: collector_bpf__open();
	if (!skeleton) {
		struct error *error = error_from_errno("cannot open the BPF collector");
		collector_free(collector);
		return error;
	}
	skeleton->rodata->settings = settings;
	bpf_program__set_autoload(skeleton->progs.identify_recorder, true);
	bpf_program__set_autoload(skeleton->progs.has_target, true);
	bpf_program__set_autoload(skeleton->progs.remove_target, true);
	collector->skeleton = skeleton;
	*out = collector;
	return NULL;
}

void collector_free(struct collector *collector)
{
	if (!collector)
		return;
	collector_detach(collector);
	free_kernel_types(collector);
	collector_bpf__destroy(collector->skeleton);
	free(collector);
}

struct collector_bpf *collector_skeleton(const struct collector *collector)
{
	return collector->skeleton;
}

bool collector_has_tracepoint(struct collector *collector, const char *name)
{
	AUTO_FREE char *type = format_string("btf_trace_%s", name);
	return has_kernel_type(collector, type, BTF_KIND_TYPEDEF);
}

bool collector_has_function(struct collector *collector, const char *name)
{
	return has_kernel_type(collector, name, BTF_KIND_FUNC);
}

static struct error *note_refusal(struct collector *collector, int failure, const char *warnings)
{
	collector->refusal = bpf_refusal_explain(failure, warnings);
	return error_new("cannot use BPF: %s (%s)", collector->refusal.reason, collector->refusal.remedy);
}

struct bpf_refusal collector_refusal(const struct collector *collector)
{
	return collector->refusal;
}

int64_t collector_run(const struct bpf_program *program, uint64_t argument)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
	return bpf_prog_test_run_opts(bpf_program__fd(program), &run) == 0 ? (int64_t)run.retval : -1;
}

uint64_t collector_skipped_runs(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size_bytes = sizeof(info);
	bool is_known = bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size_bytes) == 0;
	return is_known ? info.recursion_misses : 0;
}

/*
 * Runs the program that notes the recorder's pid namespace, and checks that the kernel's clock matches the recorder's.
 */
static struct error *identify_recorder(struct collector *collector)
{
	uint32_t before_ms = (uint32_t)(monotonic_ns() / NS_PER_MS);
	int64_t kernel_ms = collector_run(collector->skeleton->progs.identify_recorder, 0);
	if (kernel_ms < 0)
		return note_refusal(collector, errno, "the kernel does not run identify_recorder");
	uint32_t elapsed_ms = (uint32_t)(monotonic_ns() / NS_PER_MS) - before_ms;
	if ((uint32_t)kernel_ms + 1 - before_ms > elapsed_ms + 2)
		return error_new("cannot record from inside a time namespace (run spperf outside it)");
	return NULL;
}

struct error *collector_load(struct collector *collector)
{
	btf__free(TAKE(collector->kernel_types));
	AUTO_FREE char *warnings = NULL;
	size_t length;
	load_warnings = open_memstream(&warnings, &length);
	int failure = -collector_bpf__load(collector->skeleton);
	free_kernel_types(collector);
	if (load_warnings)
		fclose(TAKE(load_warnings));
	return failure ? note_refusal(collector, failure, warnings) : identify_recorder(collector);
}

void collector_hold(struct collector *collector, struct bpf_link *link)
{
	arrput(collector->links, link);
}

struct error *collector_attach(struct collector *collector, const struct bpf_program *program)
{
	struct bpf_link *link = bpf_program__attach(program);
	if (!link)
		return error_from_errno("cannot attach to %s", bpf_program__section_name(program));
	collector_hold(collector, link);
	return NULL;
}

struct error *collector_attach_kprobe(struct collector *collector, const struct bpf_program *program,
                                      const char *function)
{
	static const char *const suffixes[] = { "", ".isra.0", ".constprop.0" };
	for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
		AUTO_FREE char *name = format_string("%s%s", function, suffixes[i]);
		struct bpf_link *link = bpf_program__attach_kprobe(program, false, name);
		if (link) {
			collector_hold(collector, link);
			return NULL;
		}
	}
	return error_from_errno("cannot put a kprobe on %s", function);
}

static __attribute__((noinline)) int never_called(void)
{
	return 0;
}

static bool is_loaded_for_uprobe_events(const struct bpf_program *program)
{
	return bpf_program__autoload(program) && bpf_program__expected_attach_type(program) == 0 &&
	       strncmp(bpf_program__section_name(program), "uprobe", strlen("uprobe")) == 0;
}

struct error *collector_try_uprobes(struct collector *collector, uint32_t pid)
{
	static const char path[] = "/proc/self/exe";
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_from_errno("cannot open %s", path);
	AUTO(binary_free) struct binary *binary = NULL;
	TRY(error_prefix(binary_open(fd, &binary), "%s", path));
	uint64_t bias = getauxval(AT_ENTRY) - binary_entry_address(binary);
	AUTO_ARRAY(struct probe_point) points = NULL;
	arrput(points, (struct probe_point){ .address = (uintptr_t)never_called - bias });

	struct bpf_program *program;
	bpf_object__for_each_program(program, collector->skeleton->obj)
	{
		if (!is_loaded_for_uprobe_events(program))
			continue;
		struct probe_batch batch = { &(struct uprobe_programs){ .perf_event = program }, binary, fd, path,
			                     points };
		TRY(error_prefix(uprobes_attach(&batch, (struct uprobe_filter){ pid, pid }, &collector->trial_uprobes),
		                 "cannot attach %s to a uprobe", bpf_program__name(program)));
	}
	return NULL;
}

/* The index after the last link stands for the trial's uprobes, so that those are removed in parallel too. */
static void detach_link(void *context, size_t index)
{
	struct collector *collector = context;
	if (index < arrlenu(collector->links))
		bpf_link__destroy(collector->links[index]);
	else
		uprobes_detach(TAKE(collector->trial_uprobes));
}

void collector_detach(struct collector *collector)
{
	parallel_for(arrlenu(collector->links) + (collector->trial_uprobes != NULL), detach_link, collector);
	arrfree(collector->links);
}

struct error *collector_add_target(struct collector *collector, uint32_t pid, enum target_state state)
{
	uint32_t value = state;
	collector->skeleton->bss->state.may_be_target[pid % TARGET_FILTER_SIZE] = true;
	if (bpf_map_update_elem(bpf_map__fd(collector->skeleton->maps.targets), &pid, &value, BPF_ANY) == 0)
		return NULL;
	if (errno != E2BIG)
		return error_from_errno("cannot follow process %u", pid);
	return error_new("cannot follow more than %d processes (record their cgroup with --cgroup)", TARGET_LIMIT);
}

bool collector_has_target(struct collector *collector, uint32_t pid)
{
	return collector_run(collector->skeleton->progs.has_target, pid) > 0;
}

void collector_remove_target(struct collector *collector, uint32_t pid)
{
	collector_run(collector->skeleton->progs.remove_target, pid);
}

void collector_set_start(struct collector *collector, uint64_t start_ns)
{
	__atomic_store_n(&collector->skeleton->bss->state.start_ns, start_ns, __ATOMIC_SEQ_CST);
}

uint64_t collector_take_losses(struct collector *collector, enum loss_kind kind, enum loss_cause cause)
{
	return (int)kind < BPF_LOSS_END && (int)cause < BPF_CAUSE_END
	               ? __atomic_exchange_n(&collector->skeleton->bss->state.losses[kind][cause], 0, __ATOMIC_RELAXED)
	               : 0;
}
