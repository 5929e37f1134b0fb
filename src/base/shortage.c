#include "base/shortage.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/memory.h"

#define SPARE_DESCRIPTOR_COUNT 24

/* The number of descriptors that are open at the same time while one probe is being attached. */
#define NEEDED_DESCRIPTOR_COUNT 3

/* Bit N is set if errno N was noted. This is global because all threads share the descriptors and the memory. */
static atomic_uint noted;

/* The spares are the descriptors between the soft limit and the hard one. */
static struct {
	pthread_mutex_t lock;
	struct rlimit limit;
	unsigned user_count;
} spares = { .lock = PTHREAD_MUTEX_INITIALIZER };

_Static_assert(EMFILE < 32 && ENFILE < 32 && ENOMEM < 32, "each has a bit");

bool is_shortage(int number)
{
	return number == EMFILE || number == ENFILE || number == ENOMEM;
}

void shortage_note(void)
{
	if (is_shortage(errno))
		noted |= 1u << errno;
}

int shortage_take(void)
{
	int number = __builtin_ffs((int)noted) - 1;
	if (number < 0)
		return 0;
	noted &= ~(1u << number);
	return number;
}

const char *shortage_remedy(int number)
{
	if (number == EMFILE)
		return "raise the limit on open files, with ulimit -n or LimitNOFILE";
	return number == ENFILE ? "raise the sysctl fs.file-max" : "raise ulimit -v, or the sysctl vm.max_map_count";
}

void descriptors_keep_spares(void)
{
	LOCK_SCOPE(&spares.lock);
	getrlimit(RLIMIT_NOFILE, &spares.limit);
	spares.limit.rlim_cur = spares.limit.rlim_max - MIN(spares.limit.rlim_max / 8, SPARE_DESCRIPTOR_COUNT);
	setrlimit(RLIMIT_NOFILE, &spares.limit);
}

void descriptors_check(void)
{
	int fds[NEEDED_DESCRIPTOR_COUNT];
	for (size_t i = 0; i < COUNT_OF(fds); i++)
		if ((fds[i] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) < 0)
			shortage_note();
	for (size_t i = 0; i < COUNT_OF(fds); i++)
		cleanup_fd(&fds[i]);
}

static void set_soft_limit(rlim_t count)
{
	int saved = errno;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, spares.limit.rlim_max });
	errno = saved;
}

bool descriptors_unlock_spares(void)
{
	LOCK_SCOPE(&spares.lock);
	if (!spares.limit.rlim_max)
		return false;
	if (spares.user_count++ == 0)
		set_soft_limit(spares.limit.rlim_max);
	return true;
}

void descriptors_lock_spares(void)
{
	LOCK_SCOPE(&spares.lock);
	if (--spares.user_count == 0)
		set_soft_limit(spares.limit.rlim_cur);
}

FILE *fopen_with_spares(const char *path)
{
	AUTO_CLOSE int fd = OPEN_WITH_SPARES(open(path, O_RDONLY | O_CLOEXEC));
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	if (file)
		take_fd(&fd);
	return file;
}
