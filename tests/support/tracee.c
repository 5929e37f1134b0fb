#include "tests/support/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"
#include "binary/binary.h"
#include "binary/functions.h"
#include "system/process_memory.h"
#include "tests/support/testing.h"
#include "unwind/table.h"

enum {
	PIECE_LIMIT = 2,
	PIECE_LIMIT_BYTES = 1 << 20,
	RED_ZONE_BYTES = 128
};

struct mapped_code {
	struct code_region region;
	struct binary *binary;
	const char *path;
	/* For a region without a binary. */
	uint8_t *jit_bytes;
	uint32_t jit_serial;
};

struct tracee {
	pid_t pid;
	pid_t tid;
	bool ended;
	ARRAY(struct mapped_code *) code;
	struct snapshot snapshot;
	struct stack_piece pieces[PIECE_LIMIT];
	uint8_t bytes[PIECE_LIMIT][PIECE_LIMIT_BYTES];
};

static int await_stop(struct tracee *tracee)
{
	int status;
	assert_int_equal(waitpid(tracee->tid, &status, __WALL), tracee->tid);
	if (WIFSTOPPED(status))
		return status >> 16 == PTRACE_EVENT_CLONE ? TRACEE_STARTED_THREAD : WSTOPSIG(status);
	tracee->ended = tracee->tid == tracee->pid;
	tracee->tid = tracee->pid;
	return TRACEE_ENDED;
}

struct tracee *tracee_start(const char *const *arguments)
{
	struct tracee *tracee = NEW(struct tracee);
	tracee->pid = tracee->tid = fork();
	assert_true(tracee->pid >= 0);
	if (!tracee->pid) {
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
		if (!ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			execvp(arguments[0], (char *const *)arguments);
		_exit(127);
	}
	assert_int_equal(await_stop(tracee), SIGTRAP);
	assert_int_equal(ptrace(PTRACE_SETOPTIONS, tracee->pid, NULL, PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE), 0);
	return tracee;
}

void tracee_free(struct tracee *tracee)
{
	if (!tracee->ended) {
		kill(tracee->pid, SIGKILL);
		/* waitpid() does not report the process until each of its traced threads has been reaped. */
		for (pid_t reaped = 0; reaped != tracee->pid && reaped >= 0;)
			reaped = waitpid(-1, NULL, __WALL);
	}
	FOR_EACH(code, tracee->code) {
		unwind_table_free((*code)->region.table);
		binary_free((*code)->binary);
		free((*code)->jit_bytes);
		free(*code);
	}
	arrfree(tracee->code);
	free(tracee);
}

static void resume(struct tracee *tracee, int request, long signal_number)
{
	for (size_t i = 0; request == PTRACE_CONT && i < arrlenu(tracee->code); i++)
		free(TAKE(tracee->code[i]->jit_bytes));
	assert_int_equal(ptrace(request, tracee->tid, NULL, signal_number), 0);
}

int tracee_step(struct tracee *tracee, int signal_number)
{
	resume(tracee, PTRACE_SINGLESTEP, signal_number);
	return await_stop(tracee);
}

int tracee_continue(struct tracee *tracee, int signal_number)
{
	resume(tracee, PTRACE_CONT, signal_number);
	return await_stop(tracee);
}

int tracee_run_for(struct tracee *tracee, uint64_t duration_ns)
{
	resume(tracee, PTRACE_CONT, 0);
	struct timespec duration = timespec_from_ns(duration_ns);
	nanosleep(&duration, NULL);
	tgkill(tracee->pid, tracee->tid, SIGSTOP);
	return await_stop(tracee);
}

void tracee_follow_thread(struct tracee *tracee)
{
	unsigned long tid;
	assert_int_equal(ptrace(PTRACE_GETEVENTMSG, tracee->tid, NULL, &tid), 0);
	resume(tracee, PTRACE_CONT, 0);
	tracee->tid = (pid_t)tid;
	assert_int_equal(await_stop(tracee), SIGSTOP);
}

void tracee_add_stack(struct tracee *tracee, uint64_t address)
{
	size_t index = tracee->snapshot.piece_count++;
	assert_true(index < PIECE_LIMIT);
	/* The read stops early at the end of the stack's mapping. */
	struct iovec local = { tracee->bytes[index], PIECE_LIMIT_BYTES },
		     remote = { (void *)address, PIECE_LIMIT_BYTES };
	ssize_t size_bytes = process_vm_readv(tracee->tid, &local, 1, &remote, 1, 0);
	tracee->pieces[index] = (struct stack_piece){ address, (size_t)MAX(size_bytes, 0), tracee->bytes[index] };
}

struct snapshot *tracee_snapshot(struct tracee *tracee)
{
	struct user_regs_struct user;
	struct iovec vector = { &user, sizeof(user) };
	assert_int_equal(ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &vector), 0);
#if defined(__x86_64__)
	tracee->snapshot = (struct snapshot){
		.pc = user.rip,
		.registers = { user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi, user.rbp, user.rsp, user.r8,
		               user.r9, user.r10, user.r11, user.r12, user.r13, user.r14, user.r15 },
	};
#else
	tracee->snapshot = (struct snapshot){ .pc = user.pc, .registers[REGISTER_SP] = user.sp };
	memcpy(tracee->snapshot.registers, user.regs, sizeof(user.regs));
#endif
	tracee->snapshot.pieces = tracee->pieces;
	uint64_t sp = tracee->snapshot.registers[REGISTER_SP];
	tracee_add_stack(tracee, sp - RED_ZONE_BYTES);
	if (!tracee->pieces[0].size_bytes) {
		tracee->snapshot.piece_count = 0;
		tracee_add_stack(tracee, sp);
	}
	return &tracee->snapshot;
}

/* A region's code is read when it is first needed after the child has run freely. Single steps do not count. */
static struct jit_copy copy_jit_code(void *context, const struct code_region *region, uint64_t address)
{
	static uint32_t last_serial;
	const struct tracee *tracee = context;
	struct mapped_code *code = (struct mapped_code *)region;
	size_t size_bytes = region->end - region->start, offset_bytes = address - region->start;
	if (!code->jit_bytes) {
		code->jit_bytes = allocate(size_bytes, 1);
		code->jit_serial = ++last_serial;
		assert_int_equal(process_memory_read(tracee->tid, region->start, code->jit_bytes, size_bytes),
		                 size_bytes);
	}
	return (struct jit_copy){ JIT_COPY_READY,
		                  { code->jit_bytes + offset_bytes, offset_bytes, size_bytes - offset_bytes },
		                  code->jit_serial };
}

static struct mapped_code *open_code(uint64_t start, uint64_t end, uint64_t file_offset, const char *path)
{
	struct mapped_code *code = NEW(struct mapped_code);
	*code = (struct mapped_code){ .region = { .start = start, .end = end }, .path = text_of("%s", path) };
	if (!strcmp(path, "[vdso]")) {
		assert_ok(binary_open_vdso(&code->binary));
	} else if (path[0] == '/') {
		AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
		assert_ok(binary_open(fd, &code->binary));
	}
	uint64_t address;
	if (code->binary && binary_mapping_address(code->binary, file_offset, end - start, &address)) {
		code->region.bias = start - address;
		code->region.table = unwind_table_create(code->binary);
	} else {
		code->region.copy_jit_code = copy_jit_code;
	}
	return code;
}

static struct mapped_code *find_code(struct tracee *tracee, uint64_t address)
{
	FOR_EACH(code, tracee->code)
		if (address >= (*code)->region.start && address < (*code)->region.end)
			return *code;

	AUTO_FREE char *maps_path = format_string("/proc/%d/maps", tracee->pid);
	AUTO(fclose) FILE *maps = fopen(maps_path, "re");
	char line[PATH_MAX];
	while (maps && fgets(line, sizeof(line), maps)) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
		if (address < start || address >= end || rest[3] != 'x')
			continue;
		line[strcspn(line, "\n")] = 0;
		arrput(tracee->code, open_code(start, end, strtoull(rest + 5, NULL, 16), rest + strcspn(rest, "/[")));
		return arrlast(tracee->code);
	}
	return NULL;
}

const struct code_region *tracee_find_code(void *context, uint64_t address)
{
	struct mapped_code *code = find_code(context, address);
	return code ? &code->region : NULL;
}

const char *tracee_describe(struct tracee *tracee, uint64_t address)
{
	struct mapped_code *code = find_code(tracee, address);
	if (!code || !code->binary)
		return "[anonymous]";
	address -= code->region.bias;
	AUTO_ARRAY(struct function_symbol) functions = binary_functions(code->binary);
	FOR_EACH(function, functions)
		if (address - function->address < function->size_bytes)
			return text_of("%s", function->name);
	return text_of("%s+0x%" PRIx64, path_basename(code->path), address);
}

const char *tracee_describe_stack(struct tracee *tracee, struct unwound_stack stack)
{
	const char *text = stack.complete ? "" : "[truncated]";
	for (size_t i = stack.count; i--;)
		text = text_of("%s%s%s", text, *text ? ";" : "", tracee_describe(tracee, stack.frames[i].address));
	return text;
}
