#include "tests/support/ring_block.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

#define MOVE(to, from)                                                                                                 \
	{                                                                                                              \
		.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = (to), .src_reg = (from)                                \
	}
#define SET(to, value)                                                                                                 \
	{                                                                                                              \
		.code = BPF_ALU64 | BPF_MOV, .dst_reg = (to), .imm = (value)                                           \
	}
#define CALL(helper)                                                                                                   \
	{                                                                                                              \
		.code = BPF_JMP | BPF_CALL, .imm = (helper)                                                            \
	}

struct ring_block {
	/* A userfaultfd. A thread that reads `page` sleeps until this descriptor is closed. */
	int faults_fd;
	void *page;
	/* One thread for each blocked ring. */
	ARRAY(pthread_t) threads;
};

/*
 * Loads a BPF program that reserves a record in the ring, copies a byte of `page` into it, and discards the record. The
 * copy sleeps on the page fault, which keeps the record reserved.
 */
static int load_blocker(int ring_fd, const void *page)
{
	uint64_t address = (uintptr_t)page;
	const struct bpf_insn program[] = {
		{ .code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD, .imm = ring_fd },
		{ 0 },
		SET(BPF_REG_2, 1),
		SET(BPF_REG_3, 0),
		CALL(BPF_FUNC_ringbuf_reserve),
		{ .code = BPF_JMP | BPF_JNE, .dst_reg = BPF_REG_0, .off = 1 },
		{ .code = BPF_JMP | BPF_EXIT },

		MOVE(BPF_REG_6, BPF_REG_0),
		MOVE(BPF_REG_1, BPF_REG_6),
		SET(BPF_REG_2, 1),
		{ .code = BPF_LD | BPF_DW, .dst_reg = BPF_REG_3, .imm = (int32_t)address },
		{ .imm = (int32_t)(address >> 32) },
		CALL(BPF_FUNC_copy_from_user),

		MOVE(BPF_REG_1, BPF_REG_6),
		SET(BPF_REG_2, 0),
		CALL(BPF_FUNC_ringbuf_discard),
		SET(BPF_REG_0, 0),
		{ .code = BPF_JMP | BPF_EXIT },
	};
	struct bpf_prog_load_opts options = { .sz = sizeof(options), .prog_flags = BPF_F_SLEEPABLE };
	int fd = bpf_prog_load(BPF_PROG_TYPE_SYSCALL, "block_ring", "GPL", program, COUNT_OF(program), &options);
	assert_return_code(fd, errno);
	return fd;
}

static void *run_blocker(void *context)
{
	AUTO_CLOSE int fd = (int)(intptr_t)context;
	bpf_prog_test_run_opts(fd, &(struct bpf_test_run_opts){ .sz = sizeof(struct bpf_test_run_opts) });
	return NULL;
}

/* Runs the blocking program in a new thread, and returns once that program is asleep in its page fault. */
static void block_ring(struct ring_block *block, int ring_fd)
{
	pthread_t thread;
	void *program_fd = (void *)(intptr_t)load_blocker(ring_fd, block->page);
	assert_int_equal(pthread_create(&thread, NULL, run_blocker, program_fd), 0);
	arrput(block->threads, thread);
	struct uffd_msg fault;
	assert_int_equal(read(block->faults_fd, &fault, sizeof(fault)), sizeof(fault));
}

static void watch_page(struct ring_block *block)
{
	block->faults_fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	if (block->faults_fd < 0)
		cannot_run("it needs userfaultfd");
	size_t page_bytes = (size_t)getpagesize();
	block->page = mmap(NULL, page_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register watched = { .range = { (uintptr_t)block->page, page_bytes },
		                           .mode = UFFDIO_REGISTER_MODE_MISSING };
	assert_return_code(ioctl(block->faults_fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), errno);
	assert_return_code(ioctl(block->faults_fd, UFFDIO_REGISTER, &watched), errno);
}

struct ring_block *ring_block_start(const struct child *recorder, const char *ring_name)
{
	struct ring_block *block = NEW(struct ring_block);
	watch_page(block);
	const char *ids = run_ok("grep -hs ^map_id: /proc/%d/fdinfo/* | cut -f 2 | sort -u", recorder->pid).out;
	char *rest;
	for (uint32_t id; (id = (uint32_t)strtoul(ids, &rest, 10)); ids = rest) {
		AUTO_CLOSE int map_fd = bpf_map_get_fd_by_id(id);
		struct bpf_map_info info = { 0 };
		assert_int_equal(bpf_obj_get_info_by_fd(map_fd, &info, &(uint32_t){ sizeof(info) }), 0);
		if (strcmp(info.name, ring_name) == 0)
			block_ring(block, map_fd);
	}
	assert_non_null(block->threads);
	return block;
}

void ring_block_stop(struct ring_block *block)
{
	close(block->faults_fd);
	FOR_EACH(thread, block->threads)
		pthread_join(*thread, NULL);
	munmap(block->page, (size_t)getpagesize());
	arrfree(block->threads);
	free(block);
}
