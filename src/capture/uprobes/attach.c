#include "capture/uprobes/attach.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <sys/syscall.h>

#include "base/threads.h"
#include "capture/uprobes/return_probe_check.h"

/*
 * BPF_TRACE_UPROBE_MULTI, BPF_TRACE_UPROBE_SESSION and BPF_F_UPROBE_MULTI_RETURN. The oldest libbpf and kernel headers
 * that we build with do not have them.
 */
enum {
	ATTACH_MULTI = 48,
	ATTACH_SESSION = 57,
	MULTI_FLAG_RETURN = 1
};

/* The part of union bpf_attr that BPF_LINK_CREATE reads for those two attach types. */
struct multi_link_attributes {
	uint32_t program_fd;
	uint32_t unused[1];
	uint32_t attach_type;
	uint32_t link_flags;
	const char *path;
	const uint64_t *offsets;
	const uint64_t *semaphore_offsets;
	const uint64_t *cookies;
	uint32_t count;
	uint32_t flags;
	uint32_t pid;
	uint32_t padding;
};

static int create_multi_link(struct multi_link_attributes attributes)
{
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
}

enum link_support {
	LINKS_UNSUPPORTED,
	/* The first kernels with multi-links have a bug: a pid filter matches only the main thread of the process. */
	LINKS_SYSTEM_WIDE_ONLY,
	LINKS_SUPPORTED,
};

/*
 * Asks for a link to "/". A kernel that knows the attach type gets as far as finding that this is no regular file.
 * The fix for the pid filter also made the kernel refuse a negative pid, which is how the fix is detected.
 */
static enum link_support detect_link_support(unsigned attach_type)
{
	const struct bpf_insn instructions[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
		                                 { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type);
	AUTO_CLOSE int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", instructions, COUNT_OF(instructions), &options);
	struct multi_link_attributes attributes = {
		.program_fd = program, .attach_type = attach_type, .path = "/", .offsets = &(uint64_t){ 0 }, .count = 1
	};
	if (program < 0 || create_multi_link(attributes) >= 0 || errno != EBADF)
		return LINKS_UNSUPPORTED;
	attributes.pid = UINT32_MAX;
	return create_multi_link(attributes) < 0 && errno == EINVAL ? LINKS_SUPPORTED : LINKS_SYSTEM_WIDE_ONLY;
}

/*
 * Returns `program`, marked for loading with this attach type; or NULL if the kernel's support is less than `needed`.
 */
static struct bpf_program *choose_program(struct bpf_program *program, unsigned attach_type, enum link_support needed)
{
	if (!program || detect_link_support(attach_type) < needed)
		return NULL;
	bpf_program__set_expected_attach_type(program, attach_type);
	bpf_program__set_autoload(program, true);
	return program;
}

void uprobe_programs_choose(struct uprobe_programs *programs)
{
	bpf_program__set_autoload(programs->perf_event, true);
	programs->multi = choose_program(programs->multi, ATTACH_MULTI, LINKS_SUPPORTED);
	programs->session = choose_program(programs->session, ATTACH_SESSION, LINKS_SUPPORTED);
}

struct uprobe_programs uprobe_programs_choose_system_wide(struct bpf_program *program)
{
	if (choose_program(program, ATTACH_MULTI, LINKS_SYSTEM_WIDE_ONLY))
		return (struct uprobe_programs){ .multi = program };
	bpf_program__set_autoload(program, true);
	return (struct uprobe_programs){ .perf_event = program };
}

bool uprobes_may_probe_returns(void)
{
#if defined(__x86_64__)
	return !seccomp_sees_return_probes();
#else
	/* On arm64 the kernel emulates a probed return instruction, so a return probe would be no cheaper. */
	return false;
#endif
}

/* The points of a batch are attached in stages, in this order, so that nothing begins before its end can be seen. */
enum attach_stage {
	/* The return probes, unless the kernel has sessions. */
	STAGE_RETURNS,
	STAGE_ENDS,
	STAGE_BEGINS,
	/* The points with return probes, if the kernel has sessions. */
	STAGE_SESSIONS,
	STAGE_COUNT
};

/* Probes in the form that the kernel takes. The arrays have the same length. */
struct probe_columns {
	ARRAY(uint64_t) file_offsets;
	ARRAY(uint64_t) semaphore_offsets;
	ARRAY(uint64_t) cookies;
};

static void probe_columns_clear(struct probe_columns *columns)
{
	arrfree(columns->file_offsets);
	arrfree(columns->semaphore_offsets);
	arrfree(columns->cookies);
}

static struct error *add_probe(struct probe_columns *columns, const struct binary *binary,
                               const struct probe_point *point, uint64_t cookie)
{
	uint64_t offset, semaphore_offset = 0;
	if (!binary_file_offset(binary, point->address, &offset) ||
	    (point->semaphore_address && !binary_file_offset(binary, point->semaphore_address, &semaphore_offset)))
		return error_new("the probe at address %#" PRIx64 " lies outside the file", point->address);
	arrput(columns->file_offsets, offset);
	arrput(columns->semaphore_offsets, semaphore_offset);
	arrput(columns->cookies, cookie);
	return NULL;
}

/* A path by which the kernel finds the very file that the batch's descriptor refers to. The caller frees it. */
static char *descriptor_path(const struct probe_batch *batch)
{
	return format_string("/proc/self/fd/%d", batch->fd);
}

/* The kernel does not say which of a multi-link's probes it refused. */
static struct error *explain_refusal(const uint64_t *file_offsets, size_t count)
{
	if (count == 1)
		return error_from_errno("the kernel refused the probe at offset %#" PRIx64, *file_offsets);
	return error_from_errno("the kernel refused a batch of %zu probes, the first at offset %#" PRIx64, count,
	                        *file_offsets);
}

static struct error *attach_multi_link(const struct probe_batch *batch, enum attach_stage stage,
                                       const struct probe_columns *columns, uint32_t pid,
                                       ARRAY(struct probe_link) *links)
{
	bool is_session = stage == STAGE_SESSIONS;
	AUTO_FREE char *path = descriptor_path(batch);
	int fd = create_multi_link((struct multi_link_attributes){
		.program_fd = bpf_program__fd(is_session ? batch->programs->session : batch->programs->multi),
		.attach_type = is_session ? ATTACH_SESSION : ATTACH_MULTI,
		.path = path,
		.offsets = columns->file_offsets,
		.semaphore_offsets = columns->semaphore_offsets,
		.cookies = columns->cookies,
		.count = arrlenu(columns->file_offsets),
		.flags = stage == STAGE_RETURNS ? MULTI_FLAG_RETURN : 0,
		.pid = pid,
	});
	if (fd < 0)
		return explain_refusal(columns->file_offsets, arrlenu(columns->file_offsets));
	arrput(*links, (struct probe_link){ .multi_fd = fd });
	return NULL;
}

static struct error *attach_perf_events(const struct probe_batch *batch, enum attach_stage stage,
                                        const struct probe_columns *columns, uint32_t tid,
                                        ARRAY(struct probe_link) *links)
{
	AUTO_FREE char *path = descriptor_path(batch);
	for (ptrdiff_t i = 0; i < arrlen(columns->file_offsets); i++) {
		LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = columns->semaphore_offsets[i],
		            .bpf_cookie = columns->cookies[i], .retprobe = stage == STAGE_RETURNS);
		struct bpf_link *event = bpf_program__attach_uprobe_opts(
			batch->programs->perf_event, tid ? (pid_t)tid : -1, path, columns->file_offsets[i], &options);
		if (!event)
			return explain_refusal(&columns->file_offsets[i], 1);
		arrput(*links, ((struct probe_link){ .perf_event = event, .multi_fd = -1 }));
	}
	return NULL;
}

static enum attach_stage stage_of(const struct probe_point *point, bool uses_sessions)
{
	return point->return_cookie && uses_sessions ? STAGE_SESSIONS : point->begins ? STAGE_BEGINS : STAGE_ENDS;
}

static struct error *attach_in_stages(const struct probe_batch *batch, struct uprobe_filter filter,
                                      ARRAY(struct probe_link) *links)
{
	/* A multi-link finds a process's memory through its main thread, so that thread must be alive. */
	bool uses_multi = batch->programs->multi && filter.tid == filter.pid;
	bool uses_sessions = uses_multi && batch->programs->session;
	__attribute__((cleanup(probe_columns_clear))) struct probe_columns columns = { 0 };
	for (enum attach_stage stage = 0; stage < STAGE_COUNT; stage++) {
		FOR_EACH(point, batch->points) {
			if (stage == STAGE_RETURNS && point->return_cookie && !uses_sessions)
				TRY(add_probe(&columns, batch->binary, point, point->return_cookie));
			else if (stage == stage_of(point, uses_sessions))
				TRY(add_probe(&columns, batch->binary, point, point->cookie));
		}
		/* The kernel attaches a multi-link's probes in order, so the ends can share a link with the begins. */
		if (!columns.file_offsets || (stage == STAGE_ENDS && uses_multi))
			continue;
		TRY(uses_multi ? attach_multi_link(batch, stage, &columns, filter.pid, links)
		               : attach_perf_events(batch, stage, &columns, filter.tid, links));
		probe_columns_clear(&columns);
	}
	return NULL;
}

struct error *uprobes_attach(const struct probe_batch *batch, struct uprobe_filter filter,
                             ARRAY(struct probe_link) *links)
{
	return error_prefix(attach_in_stages(batch, filter, links), "cannot probe %s", batch->path);
}

static void detach_link(void *links, size_t index)
{
	struct probe_link *link = (struct probe_link *)links + index;
	bpf_link__destroy(link->perf_event);
	cleanup_fd(&link->multi_fd);
}

void uprobes_detach(ARRAY(struct probe_link) links)
{
	parallel_for(arrlenu(links), detach_link, links);
	arrfree(links);
}

/*
 * Whenever a link is removed, the kernel checks its points in every process, and takes out the breakpoints that no
 * other link wants. So this attaches the points to the recorder itself, which the programs ignore, and detaches them.
 *
 * Without multi-links, that is done only for the points that have semaphores. Perf events are slow to remove, and a
 * perf event takes its breakpoint out of a process that it does not cover at the first hit anyway. But a point that is
 * never hit would keep its semaphore incremented.
 */
struct error *uprobes_remove_inherited(const struct probe_batch *batch)
{
	AUTO_ARRAY(struct probe_point) points = NULL;
	FOR_EACH(point, batch->points)
		if (batch->programs->multi || point->semaphore_address)
			arrput(points, ((struct probe_point){ .address = point->address,
			                                      .semaphore_address = point->semaphore_address }));
	struct probe_batch temporary = *batch;
	temporary.points = points;
	uint32_t recorder = (uint32_t)getpid();
	ARRAY(struct probe_link) links = NULL;
	struct error *error = uprobes_attach(&temporary, (struct uprobe_filter){ recorder, recorder }, &links);
	uprobes_detach(links);
	return error;
}
