#include "binary/elf/mapped_file.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/shortage.h"

/*
 * Global, because the signal handler can reach nothing else. The handler walks the list `all` without taking the lock,
 * so an entry is never freed. A closed file's entry also joins the list `unused`, from which it is reused.
 */
static struct {
	pthread_mutex_t lock;
	struct mapped_file *_Atomic all;
	struct mapped_file *unused;
	struct sigaction previous_action;
	void (*before_crash)(void);
	size_t page_bytes;
} registry = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void *map_zeros(const void *at, size_t size_bytes)
{
	return mmap((void *)at, size_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

/* If one of our files is mapped at `address`, maps zeros from that page to the file's end, and returns true. */
static bool replace_with_zeros(const void *address)
{
	for (struct mapped_file *file = registry.all; file; file = file->next) {
		const uint8_t *bytes = file->bytes;
		size_t size_bytes = file->size_bytes;
		size_t offset = (uintptr_t)address - (uintptr_t)bytes;
		/* `bytes` is read again, in case another thread has reused the entry between the two reads above. */
		if (!bytes || offset >= size_bytes || bytes != file->bytes)
			continue;
		file->truncated = true;
		offset -= offset % registry.page_bytes;
		if (map_zeros(bytes + offset, size_bytes - offset) != MAP_FAILED)
			return true;
	}
	return false;
}

static void on_bus_error(int signal_number, siginfo_t *info, __attribute__((unused)) void *context)
{
	bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
	if (is_fault ? replace_with_zeros(info->si_addr) : registry.previous_action.sa_handler == SIG_IGN)
		return;
	if (registry.before_crash)
		registry.before_crash();
	sigaction(signal_number, &registry.previous_action, NULL);
	/* A fault happens again when we return, so a sanitizer's handler sees the real address and instruction. */
	if (!is_fault)
		raise(signal_number);
}

void mapped_file_install_handler(void (*before_crash)(void))
{
	registry.page_bytes = getpagesize();
	registry.before_crash = before_crash;
	struct sigaction ours = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO }, previous;
	if (sigaction(SIGBUS, &ours, &previous) == 0 && previous.sa_sigaction != on_bus_error)
		registry.previous_action = previous;
}

static struct mapped_file *register_mapping(const uint8_t *bytes, size_t size_bytes)
{
	LOCK_SCOPE(&registry.lock);
	struct mapped_file *file = registry.unused;
	if (file) {
		registry.unused = file->next_unused;
	} else {
		file = NEW(struct mapped_file);
		file->next = registry.all;
		registry.all = file;
	}
	file->truncated = false;
	file->size_bytes = size_bytes;
	file->bytes = bytes;
	return file;
}

static struct error *find_size(int fd, size_t *size_bytes)
{
	struct stat status;
	if (fstat(fd, &status) == 0) {
		*size_bytes = status.st_size;
		return S_ISREG(status.st_mode) ? NULL : error_new("not a regular file");
	}
	/* A FUSE mount of another user refuses fstat(), even for a file that is open (base/user_mount.h). */
	off_t end = errno == EACCES ? lseek(fd, 0, SEEK_END) : -1;
	*size_bytes = end;
	return end < 0 ? error_from_errno("cannot examine the file") : NULL;
}

struct error *mapped_file_open(int fd, struct mapped_file **out)
{
	size_t size_bytes;
	TRY(find_size(fd, &size_bytes));
	if (size_bytes == 0)
		return error_new("the file is empty");
	if (size_bytes > MAPPED_FILE_LIMIT_BYTES)
		return error_new("the file is larger than %d GiB", (int)(MAPPED_FILE_LIMIT_BYTES >> 30));

	/* Reserve one page more than the file needs. The file is mapped over the rest, and that page stays zero. */
	void *bytes = map_zeros(NULL, size_bytes + getpagesize());
	if (bytes == MAP_FAILED) {
		shortage_note();
		return error_from_errno("cannot map the file");
	}
	/*
	 * Prefer a shared mapping, because the kernel writes uprobe breakpoints into every private mapping of a probed
	 * file, including ours. FUSE file systems may allow only private mappings.
	 */
	if (mmap(bytes, size_bytes, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED &&
	    mmap(bytes, size_bytes, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED) {
		shortage_note();
		struct error *error = error_from_errno("cannot map the file");
		munmap(bytes, size_bytes + getpagesize());
		return error;
	}
	*out = register_mapping(bytes, size_bytes);
	return NULL;
}

void mapped_file_close(struct mapped_file *file)
{
	if (!file)
		return;
	munmap((void *)atomic_exchange(&file->bytes, NULL), file->size_bytes + getpagesize());
	LOCK_SCOPE(&registry.lock);
	file->next_unused = registry.unused;
	registry.unused = file;
}

bool mapped_bytes_are_cached(const uint8_t *bytes, size_t size_bytes)
{
	size_t page_bytes = (size_t)getpagesize();
	unsigned char is_cached[512];
	uintptr_t end = (uintptr_t)bytes + size_bytes;
	for (uintptr_t at = (uintptr_t)bytes & ~(page_bytes - 1); size_bytes && at < end;
	     at += sizeof(is_cached) * page_bytes) {
		size_t length = MIN(end - at, sizeof(is_cached) * page_bytes);
		if (mincore((void *)at, length, is_cached) != 0)
			return true;
		for (size_t i = 0; i < howmany(length, page_bytes); i++)
			if (!(is_cached[i] & 1))
				return false;
	}
	return true;
}

void mapped_bytes_read(const uint8_t *bytes, size_t size_bytes)
{
	const volatile uint8_t *pages = bytes;
	for (size_t at = 0; at < size_bytes; at += (size_t)getpagesize())
		(void)pages[at];
	if (size_bytes)
		(void)pages[size_bytes - 1];
}
