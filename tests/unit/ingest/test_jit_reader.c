/* Tests the reading of JIT code, with made-up processes whose memory holds one repeated byte. */
#include <semaphore.h>

#include "ingest/jit_reader.h"
#include "tests/support/testing.h"

enum {
	PID = 10,
	/* Reading this process blocks until the test allows it. */
	BLOCKING_PID = 11,
	BLOCK_LIMIT = 100
};

static struct {
	_Atomic uint64_t now_ns;
	/* 0 if the process is gone. */
	atomic_int byte;
	sem_t ready, unblocked;
	struct jit_reader *reader;
	struct code_file *file, *blocking_file;
} fixture;

static uint64_t now_ns(void)
{
	return fixture.now_ns;
}

static size_t read_memory(uint32_t tid, __attribute__((unused)) uint64_t address, void *to, size_t size_bytes)
{
	if (tid == BLOCKING_PID)
		sem_wait(&fixture.unblocked);
	memset(to, fixture.byte, size_bytes);
	return fixture.byte ? size_bytes : 0;
}

static void post(void *semaphore)
{
	sem_post(semaphore);
}

static int set_up(__attribute__((unused)) void **state)
{
	static const struct system_access system = { .now_ns = now_ns, .read_memory = read_memory };
	fixture.now_ns = 1;
	fixture.byte = 'a';
	sem_init(&fixture.ready, 0, 0);
	sem_init(&fixture.unblocked, 0, 0);
	fixture.file = code_file_create(MODULE_JIT, "[jit 10]", NULL, NULL);
	fixture.blocking_file = code_file_create(MODULE_JIT, "[jit 11]", NULL, NULL);
	fixture.reader = jit_reader_create(&system, BLOCK_LIMIT * JIT_BLOCK_LIMIT_BYTES, post, &fixture.ready);
	assert_ok(jit_reader_start(fixture.reader));
	return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
	jit_reader_free(fixture.reader);
	code_file_release(fixture.file);
	code_file_release(fixture.blocking_file);
	return 0;
}

/* The serial number of the block, or 0 if it has to be read first. */
static uint32_t serial_of(uint32_t pid, uint64_t address, uint64_t since_ns)
{
	struct jit_request request = { .key = { address, 16, pid },
		                       .file = pid == PID ? fixture.file : fixture.blocking_file,
		                       .tid = pid,
		                       .since_ns = since_ns };
	struct jit_block *block = jit_reader_get(fixture.reader, &request);
	uint32_t serial = block ? block->serial : 0;
	jit_block_release(block);
	return serial;
}

/* Advances the time, and returns the serial number of the block as it is read then. */
static uint32_t read_anew(uint64_t address)
{
	uint64_t since_ns = ++fixture.now_ns;
	assert_int_equal(serial_of(PID, address, since_ns), 0);
	sem_wait(&fixture.ready);
	assert_true(file_is_ready(fixture.file));
	return serial_of(PID, address, since_ns);
}

TEST(a_block_gets_a_new_serial_only_when_its_code_has_changed)
{
	uint32_t first = read_anew(0);
	assert_int_not_equal(first, 0);
	assert_int_equal(read_anew(0), first);
	fixture.byte = 'b';
	assert_int_not_equal(read_anew(0), first);
}

TEST(the_last_copy_outlives_the_process)
{
	uint32_t serial = read_anew(0);
	fixture.byte = 0;
	assert_int_equal(read_anew(0), serial);
}

TEST(a_process_that_blocks_reads_holds_up_neither_the_caller_nor_other_processes)
{
	assert_int_equal(serial_of(BLOCKING_PID, 0, 0), 0);
	assert_int_not_equal(read_anew(0), 0);
	assert_int_equal(serial_of(BLOCKING_PID, 0, 0), 0);
	assert_false(file_is_ready(fixture.blocking_file));
	sem_post(&fixture.unblocked);
	sem_wait(&fixture.ready);
	assert_int_not_equal(serial_of(BLOCKING_PID, 0, 0), 0);
}

TEST(the_oldest_blocks_make_room_for_new_ones)
{
	for (uint64_t address = 0; address < 2 * BLOCK_LIMIT; address++)
		read_anew(address);
	for (uint64_t address = BLOCK_LIMIT; address < 2 * BLOCK_LIMIT; address++)
		assert_int_not_equal(serial_of(PID, address, 0), 0);
	assert_int_equal(serial_of(PID, BLOCK_LIMIT - 1, 0), 0);
	sem_wait(&fixture.ready);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_FIXTURE(a_block_gets_a_new_serial_only_when_its_code_has_changed),
		WITH_FIXTURE(the_last_copy_outlives_the_process),
		WITH_FIXTURE(a_process_that_blocks_reads_holds_up_neither_the_caller_nor_other_processes),
		WITH_FIXTURE(the_oldest_blocks_make_room_for_new_ones),
	};
	return RUN_TESTS(tests);
}
