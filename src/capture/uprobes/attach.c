#include "capture/uprobes/attach.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/threads.h"
#include "capture/uprobes/return_probe_check.h"

/* From the kernel's interface, which is newer here than the oldest libbpf and headers that we build with. */
enum {
	ATTACH_BATCH = 48,
	ATTACH_SESSION = 57,
	BATCH_ON_RETURN = 1
};

struct batch_attributes {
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

/* The points of a batch, by how they are attached. Those of a later round go in later. */
enum round {
	ROUND_RETURNS,
	ROUND_ENDS,
	ROUND_BEGINS,
	ROUND_SESSIONS,
	ROUND_END
};

/* Arrays of the same length. */
struct offsets {
	ARRAY(uint64_t) probes;
	ARRAY(uint64_t) semaphores;
	ARRAY(uint64_t) cookies;
};

static void offsets_deinit(struct offsets *offsets)
{
	arrfree(offsets->probes);
	arrfree(offsets->semaphores);
	arrfree(offsets->cookies);
}

#define AUTO_OFFSETS __attribute__((cleanup(offsets_deinit)))

static bool add_offsets(struct offsets *offsets, const struct binary *binary, uint64_t address,
                        uint64_t semaphore_address, uint64_t cookie)
{
	uint64_t offset, semaphore_offset = 0;
	if (!binary_file_offset(binary, address, &offset) ||
	    (semaphore_address && !binary_file_offset(binary, semaphore_address, &semaphore_offset)))
		return false;
	arrput(offsets->probes, offset);
	arrput(offsets->semaphores, semaphore_offset);
	arrput(offsets->cookies, cookie);
	return true;
}

/* By its descriptor the kernel finds the very file, whatever has become of its path. */
static char *path_of(int fd)
{
	return format_string("/proc/self/fd/%d", fd);
}

/* `tid` is 0 for every process. */
static struct bpf_link *attach_event(const struct bpf_program *program, int fd, const struct offsets *offsets,
                                     ptrdiff_t index, uint32_t tid, bool on_return)
{
	AUTO_FREE char *path = path_of(fd);
	LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = offsets->semaphores[index],
	            .bpf_cookie = offsets->cookies[index], .retprobe = on_return);
	return bpf_program__attach_uprobe_opts(program, tid ? (pid_t)tid : -1, path, offsets->probes[index], &options);
}

struct error *uprobe_attach(const struct file_mapping *mapped, const struct uprobe *probe,
                            ARRAY(struct bpf_link *) *links)
{
	const struct code_file *file = mapped->file;
	AUTO_OFFSETS struct offsets offsets = { 0 };
	if (!add_offsets(&offsets, file->binary, probe->address, probe->semaphore_address, probe->cookie))
		return error_new("a probe of %s lies outside the file", file->path);
	AUTO_CLOSE int fd = mapping_open(&mapped->origin);
	uint32_t tid = probe->everywhere ? 0 : procfs_live_thread(mapped->origin.pid);
	if (fd < 0 || (!tid && !probe->everywhere)) {
		errno = ESRCH;
		return error_from_errno("cannot probe %s", file->path);
	}
	struct bpf_link *link = attach_event(probe->program, fd, &offsets, 0, tid, probe->on_return);
	if (!link)
		return error_from_errno("cannot probe %s", file->path);
	arrput(*links, link);
	return NULL;
}

static int create_batch_link(struct batch_attributes attributes)
{
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
}

/*
 * A kernel that has the link gets as far as finding that "/" is no file. The first that had it took a process for its
 * main thread alone; those that are mended refuse a negative pid.
 */
static bool has_attach_type(unsigned type)
{
	const struct bpf_insn instructions[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
		                                 { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = type);
	AUTO_CLOSE int program =
		bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", instructions, COUNT_OF(instructions), &options);
	struct batch_attributes attributes = {
		.program_fd = program, .attach_type = type, .path = "/", .offsets = &(uint64_t){ 0 }, .count = 1
	};
	if (program < 0 || create_batch_link(attributes) >= 0 || errno != EBADF)
		return false;
	attributes.pid = UINT32_MAX;
	return create_batch_link(attributes) < 0 && errno == EINVAL;
}

static void choose_program(struct bpf_program **program, unsigned type)
{
	if (!*program || !has_attach_type(type)) {
		*program = NULL;
		return;
	}
	bpf_program__set_expected_attach_type(*program, type);
	bpf_program__set_autoload(*program, true);
}

void uprobe_programs_choose(struct uprobe_programs *programs)
{
	bpf_program__set_autoload(programs->single, true);
	choose_program(&programs->batched, ATTACH_BATCH);
	choose_program(&programs->session, ATTACH_SESSION);
}

bool uprobes_may_probe_returns(void)
{
#if defined(__x86_64__)
	return !seccomp_sees_return_probes();
#else
	/* A return instruction is emulated here, so probing it costs no more. */
	return false;
#endif
}

static struct error *attach_batch(const struct probe_batch *batch, enum round round, const struct offsets *offsets,
                                  uint32_t pid, ARRAY(struct probe_link) *links)
{
	bool is_session = round == ROUND_SESSIONS;
	AUTO_FREE char *path = path_of(batch->fd);
	int fd = create_batch_link((struct batch_attributes){
		.program_fd = bpf_program__fd(is_session ? batch->programs->session : batch->programs->batched),
		.attach_type = is_session ? ATTACH_SESSION : ATTACH_BATCH,
		.path = path,
		.offsets = offsets->probes,
		.semaphore_offsets = offsets->semaphores,
		.cookies = offsets->cookies,
		.count = arrlenu(offsets->probes),
		.flags = round == ROUND_RETURNS ? BATCH_ON_RETURN : 0,
		.pid = pid,
	});
	if (fd < 0)
		return error_from_errno("the kernel refused a probe");
	arrput(*links, (struct probe_link){ .batch_fd = fd });
	return NULL;
}

static struct error *attach_events(const struct probe_batch *batch, enum round round, const struct offsets *offsets,
                                   uint32_t tid, ARRAY(struct probe_link) *links)
{
	for (ptrdiff_t i = 0; i < arrlen(offsets->probes); i++) {
		struct probe_link link = {
			attach_event(batch->programs->single, batch->fd, offsets, i, tid, round == ROUND_RETURNS), -1
		};
		if (!link.event)
			return error_from_errno("the kernel refused a probe");
		arrput(*links, link);
	}
	return NULL;
}

static enum round round_of(const struct probe_point *point, bool has_sessions)
{
	return point->return_cookie && has_sessions ? ROUND_SESSIONS : point->begins ? ROUND_BEGINS : ROUND_ENDS;
}

struct error *uprobes_attach(const struct probe_batch *batch, uint32_t pid, uint32_t tid,
                             ARRAY(struct probe_link) *links)
{
	/* A batch finds a process's memory through its main thread. */
	bool is_batched = batch->programs->batched && tid == pid;
	bool has_sessions = is_batched && batch->programs->session;
	AUTO_OFFSETS struct offsets offsets = { 0 };
	for (enum round round = 0; round < ROUND_END; round++) {
		FOR_EACH(point, batch->points) {
			bool is_return = round == ROUND_RETURNS && point->return_cookie && !has_sessions;
			if ((is_return || round == round_of(point, has_sessions)) &&
			    !add_offsets(&offsets, batch->binary, point->address, point->semaphore_address,
			                 is_return ? point->return_cookie : point->cookie))
				return error_new("a probe lies outside the file");
		}
		/* The kernel keeps the order within a batch, so the ends can wait for the begins. */
		if (!offsets.probes || (round == ROUND_ENDS && is_batched))
			continue;
		TRY(is_batched ? attach_batch(batch, round, &offsets, pid, links)
		               : attach_events(batch, round, &offsets, tid, links));
		offsets_deinit(&offsets);
	}
	return NULL;
}

static void detach_link(void *links, size_t index)
{
	struct probe_link *link = (struct probe_link *)links + index;
	bpf_link__destroy(link->event);
	cleanup_fd(&link->batch_fd);
}

void uprobes_detach(ARRAY(struct probe_link) links)
{
	parallel_for(arrlenu(links), detach_link, links);
	arrfree(links);
}

/*
 * Whenever a link is removed, the kernel reviews its points in all processes. So this makes links and removes them.
 * A perf event is slow to remove, and by itself takes its breakpoint out of a process that it does not cover at the
 * first hit. So without batches only the points with semaphores are reviewed, which a point that is never hit holds up.
 */
struct error *uprobes_remove_inherited(const struct probe_batch *batch)
{
	bool is_batched = batch->programs->batched;
	AUTO_OFFSETS struct offsets offsets = { 0 };
	FOR_EACH(point, batch->points)
		if ((is_batched || point->semaphore_address) &&
		    !add_offsets(&offsets, batch->binary, point->address, point->semaphore_address, 0))
			return error_new("a probe lies outside the file");
	ARRAY(struct probe_link) links = NULL;
	/* The programs ignore the recorder. */
	struct error *error =
		(is_batched ? attach_batch : attach_events)(batch, ROUND_BEGINS, &offsets, (uint32_t)getpid(), &links);
	uprobes_detach(links);
	return error;
}
