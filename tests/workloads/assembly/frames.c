/*
 * Usage: frames native|jit|trace|rewritten
 *
 * With `native`, calls each function of frames.S once from call_function(). With `jit`, it calls copies of them in
 * anonymous memory, and with `trace`, a copy of the trace. These three stop with SIGSTOP first, for a test that
 * single-steps them.
 *
 * With `rewritten`, it spends 0.3 s of CPU time in generated code under each of first_phase() and second_phase(). Both
 * phases run their code at the same address, but with frames of different sizes.
 */
#include <string.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

typedef void assembly_function(long rounds, void (*callback)(void), const void *trace);

assembly_function fixed_frame, sp_in_register, sp_in_memory, size_in_memory, jump_table, stub, fp_in_register,
	frame_in_scratch_register, empty_cfi, wrong_cfi, incomplete_cfi, interpreter;
extern const char movable_start[], movable_end[], trace_start[], trace_end[], interpreter_exit[];

enum {
	CODE_BYTES = 1 << 16,
	JUMP_BYTES = 5
};

FRAME void callback(void)
{
	burn(2);
}

FRAME void call_function(assembly_function *function, long rounds, const void *trace)
{
	function(rounds, callback, trace);
}

/* The memory lies 256 MiB from this program's own code, so that a direct jump can lead from one to the other. */
static char *map_code(void)
{
	uintptr_t wanted = ((uintptr_t)movable_start + (256 << 20)) & -(uintptr_t)CODE_BYTES;
	char *code = mmap((void *)wanted, CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	if (code == MAP_FAILED)
		abort();
	return code;
}

/* `start` is movable_start, or a copy of the code there. */
FRAME void call_movable_functions(const char *start)
{
	assembly_function *functions[] = { fixed_frame, sp_in_register, sp_in_memory,  size_in_memory,
		                           jump_table,  stub,           fp_in_register };
	for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++)
		call_function((assembly_function *)(start + ((const char *)functions[i] - movable_start)), 3, NULL);
}

FRAME void run_native(void)
{
	raise(SIGSTOP);
	call_movable_functions(movable_start);
	call_function(frame_in_scratch_register, 3, NULL);
	call_function(fixed_frame, 3, NULL);
	call_function(empty_cfi, 3, NULL);
	call_function(wrong_cfi, 3, NULL);
	call_function(incomplete_cfi, 3, NULL);
}

FRAME void run_jit(void)
{
	const char *code = memcpy(map_code(), movable_start, movable_end - movable_start);
	raise(SIGSTOP);
	call_movable_functions(code);
}

FRAME void run_trace(void)
{
	char *code = map_code(), *jump = mempcpy(code, trace_start, trace_end - trace_start);
	int32_t distance = (int32_t)((intptr_t)interpreter_exit - (intptr_t)(jump + JUMP_BYTES));
	memcpy(mempcpy(jump, "\xe9", 1), &distance, sizeof(distance));
	raise(SIGSTOP);
	call_function(interpreter, 3, code);
}

ALWAYS_INLINE void run_phase(char *code, char frame_bytes)
{
	/* sub $N, %rsp; 1: dec %rdi; jnz 1b; add $N, %rsp; ret */
	char bytes[] = "\x48\x83\xecN\x48\xff\xcf\x75\xfb\x48\x83\xc4N\xc3";
	bytes[3] = bytes[12] = frame_bytes;
	memcpy(code, bytes, sizeof(bytes));
	for (uint64_t end_us = clock_us(CLOCK_THREAD_CPUTIME_ID) + 300000; clock_us(CLOCK_THREAD_CPUTIME_ID) < end_us;)
		call_function((assembly_function *)code, 1000000, NULL);
	/* The recorder can read the code only while it is still there. */
	sleep_us(300000);
}

FRAME void first_phase(char *code)
{
	run_phase(code, 24);
}

FRAME void second_phase(char *code)
{
	run_phase(code, 96);
}

int main(int argc, char **argv)
{
	const char *part = argc > 1 ? argv[1] : "";
	if (!strcmp(part, "native")) {
		run_native();
	} else if (!strcmp(part, "jit")) {
		run_jit();
	} else if (!strcmp(part, "trace")) {
		run_trace();
	} else {
		char *code = map_code();
		first_phase(code);
		second_phase(code);
	}
	return 0;
}
