/* Sets up recordings exactly as `record` does, to see whether the kernel takes them. */
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "capture/capture.h"
#include "doctor/doctor.h"

/* A function of the C library that the child never calls. */
#define PROBED_FUNCTION "getppid"

#define PART(part) (1u << (part))

/* With these, attaching would touch other processes or show nothing new, so their programs are only loaded. */
#define LOADED_PARTS (PART(TRIAL_CGROUP) | PART(TRIAL_FRAME_POINTERS))
#define ATTACHED_PARTS ((PART(TRIAL_PART_END) - 1) & ~LOADED_PARTS)

static struct error *discard_bytes(__attribute__((unused)) void *context, __attribute__((unused)) const uint8_t *bytes,
                                   __attribute__((unused)) size_t size_bytes)
{
	return NULL;
}

static void discard_notice(__attribute__((unused)) void *context, __attribute__((unused)) const char *text)
{
}

static struct error *run_capture(struct capture *capture, unsigned parts, uint32_t child)
{
	AUTO_ARRAY(uint32_t) pids = NULL;
	arrput(pids, child);
	TRY(capture_attach(capture, pids, false));
	/* The child has neither markers nor USDT probes, so their sources have attached nothing. */
	if (parts & (PART(TRIAL_MARKERS) | PART(TRIAL_PROBE_SPANS)) && !capture_bpf_refusal(capture)->cause)
		TRY(capture_try_uprobes(capture, child));
	struct error *error = capture_start(capture, "");
	capture_stop(capture);
	return error;
}

/* `parts` has a bit for each enum trial_part. */
static struct error *try_parts(unsigned parts, uint32_t child, struct bpf_refusal *refusal)
{
	AUTO_ARRAY(const char *) functions = NULL;
	if (parts & PART(TRIAL_FUNCTION_SPANS))
		arrput(functions, PROBED_FUNCTION);
	struct capture_options options = {
		.frequency_hz = 99,
		.is_low_memory = true,
		.off_cpu = parts & PART(TRIAL_OFF_CPU),
		.allocations = parts & PART(TRIAL_ALLOCATIONS),
		.allocation_interval_bytes = 32 << 10,
		.span_functions = functions,
		.runtime_spans = parts & PART(TRIAL_PROBE_SPANS),
		.cgroup_path = parts & PART(TRIAL_CGROUP) ? "/" : NULL,
		.unwind = parts & PART(TRIAL_FRAME_POINTERS) ? UNWIND_FRAME_POINTERS : UNWIND_DWARF,
	};
	AUTO(capture_free) struct capture *capture = NULL;
	TRY(capture_create(&options, &(struct sink_output){ .write = discard_bytes, .notify = discard_notice },
	                   &capture));
	*refusal = *capture_bpf_refusal(capture);
	if (parts && refusal->cause)
		return error_new("%s", refusal->reason);
	return parts & LOADED_PARTS ? NULL : run_capture(capture, parts, child);
}

/* True if it worked. */
static bool keep_failure(struct error *error, char *failure, size_t size_bytes)
{
	bool has_worked = !error;
	snprintf(failure, size_bytes, "%s", error ? error_message(error) : "");
	error_free(error);
	return has_worked;
}

static bool parts_work(unsigned parts, uint32_t child)
{
	struct bpf_refusal refusal;
	char failure[1];
	return keep_failure(try_parts(parts, child, &refusal), failure, sizeof(failure));
}

/* Verifying takes a while, so the parts are tried one by one only where they fail together. */
static void try_with_child(struct trial_results *results, uint32_t child)
{
	unsigned suspects = !results->refusal.cause && parts_work(ATTACHED_PARTS, child) ? 0 : ATTACHED_PARTS;
	if (suspects &&
	    (!keep_failure(try_parts(0, child, &results->refusal), results->failure, sizeof(results->failure)) ||
	     results->refusal.cause))
		return;
	if (!parts_work(LOADED_PARTS, child))
		suspects |= LOADED_PARTS;
	for (enum trial_part part = 0; part < TRIAL_PART_END; part++) {
		struct bpf_refusal refusal;
		if (suspects & PART(part))
			keep_failure(try_parts(PART(part), child, &refusal), results->part_failures[part],
			             sizeof(results->part_failures[part]));
	}
}

/* The child waits until `*release_fd` is closed, which also happens if we are killed. */
static struct error *start_child(pid_t *child, int *release_fd)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_from_errno("cannot start a process to try recording on");
	AUTO_CLOSE int theirs = ends[0];
	*release_fd = ends[1];
	*child = fork();
	if (*child == 0) {
		char unused;
		close(ends[1]);
		_exit(read(theirs, &unused, 1) < 0);
	}
	return *child < 0 ? error_from_errno("cannot start a process to try recording on") : NULL;
}

void try_recording(struct trial_results *results)
{
	*results = (struct trial_results){ .refusal = bpf_refusal_foresee() };
	pid_t child = -1;
	int release_fd = -1;
	if (keep_failure(start_child(&child, &release_fd), results->failure, sizeof(results->failure)))
		try_with_child(results, (uint32_t)child);
	cleanup_fd(&release_fd);
	if (child > 0)
		waitpid(child, NULL, 0);
}
