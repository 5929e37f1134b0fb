#include "tests/support/slow_mount.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "system/procfs.h"

#define FILE_NODE 2

struct request {
	struct fuse_in_header header;
	union {
		struct fuse_read_in read;
		struct fuse_interrupt_in interrupt;
		char name[8];
	};
	uint64_t due_ns;
	bool is_refused;
};

struct slow_mount {
	struct slow_mount_options options;
	const char *directory;
	const char *bytes;
	size_t size_bytes;
	int fd;
	pthread_t thread;
	atomic_bool is_stopping;
	atomic_uint delayed_count;
	/* The requests that have not been answered yet. Only the serving thread uses them. */
	ARRAY(struct request) waiting;
};

static void reply(const struct slow_mount *mount, const struct request *request, int error, const void *bytes,
                  size_t size_bytes)
{
	struct fuse_out_header header = { sizeof(header) + size_bytes, -error, request->header.unique };
	(void)!writev(mount->fd, (struct iovec[]){ { &header, sizeof(header) }, { (void *)bytes, size_bytes } }, 2);
}

#define REPLY(mount, request, type, ...) reply(mount, request, 0, &(type){ __VA_ARGS__ }, sizeof(type))

static struct fuse_attr attributes_of(const struct slow_mount *mount, uint64_t node)
{
	return (struct fuse_attr){ .ino = node,
		                   .size = mount->size_bytes,
		                   .mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0755,
		                   .nlink = 1 };
}

static void answer(const struct slow_mount *mount, const struct request *request)
{
	uint64_t offset = MIN(request->read.offset, mount->size_bytes);
	if (request->is_refused) {
		reply(mount, request, EACCES, NULL, 0);
		return;
	}
	switch (request->header.opcode) {
	case FUSE_INIT:
		/* Read-ahead stays off, so each page is requested by the thread that needs it. */
		REPLY(mount, request, struct fuse_init_out, .major = FUSE_KERNEL_VERSION, .minor = 31,
		      .max_write = 4096, .flags = FUSE_ASYNC_READ);
		break;
	case FUSE_LOOKUP:
		if (strncmp(request->name, "slow", sizeof(request->name)) == 0)
			REPLY(mount, request, struct fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = 1000,
			      .attr_valid = 1000, .attr = attributes_of(mount, FILE_NODE));
		else
			reply(mount, request, ENOENT, NULL, 0);
		break;
	case FUSE_GETATTR:
		REPLY(mount, request, struct fuse_attr_out, .attr_valid = 1000,
		      .attr = attributes_of(mount, request->header.nodeid));
		break;
	case FUSE_OPEN:
		REPLY(mount, request, struct fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_READ:
		reply(mount, request, 0, mount->bytes + offset, MIN(request->read.size, mount->size_bytes - offset));
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(mount, request, ENOSYS, NULL, 0);
	}
}

static bool is_delayed(const struct slow_mount *mount, const struct request *request)
{
	const struct slow_mount_options *options = &mount->options;
	bool matches = options->delays_open
	                       ? request->header.opcode == FUSE_OPEN
	                       : request->header.opcode == FUSE_READ && request->read.offset < options->to_offset &&
	                                 request->read.offset + request->read.size > options->from_offset;
	AUTO_FREE char *name = matches ? read_kernel_file("/proc/%u/comm", request->header.pid) : NULL;
	return name && strncmp(name, "spperf", strlen("spperf")) == 0;
}

static void take_request(struct slow_mount *mount)
{
	char buffer[4 * FUSE_MIN_READ_BUFFER] = "";
	struct request request;
	if (poll(&(struct pollfd){ mount->fd, POLLIN, 0 }, 1, 5) <= 0 || read(mount->fd, buffer, sizeof(buffer)) < 0)
		return;
	memcpy(&request, buffer, sizeof(request));
	bool waits = is_delayed(mount, &request);
	mount->delayed_count += waits;
	request.due_ns = monotonic_ns() + (waits ? mount->options.delay_ms * NS_PER_MS : 0);
	request.is_refused = waits && mount->options.refuses;
	arrput(mount->waiting, request);
	/*
	 * Answer an interrupted request at once, because a process cannot exit while one of its threads waits for an
	 * answer.
	 */
	FOR_EACH(earlier, mount->waiting)
		if (request.header.opcode == FUSE_INTERRUPT && earlier->header.unique == request.interrupt.unique)
			earlier->due_ns = 0;
}

static void *serve(void *context)
{
	struct slow_mount *mount = context;
	while (!mount->is_stopping) {
		take_request(mount);
		for (size_t i = arrlenu(mount->waiting); i-- > 0;) {
			if (mount->waiting[i].due_ns > monotonic_ns())
				continue;
			answer(mount, &mount->waiting[i]);
			arrdelswap(mount->waiting, i);
		}
	}
	return NULL;
}

struct slow_mount *slow_mount_start(struct slow_mount_options options)
{
	static unsigned serial;
	struct slow_mount *slow = NEW(struct slow_mount);
	*slow = (struct slow_mount){ .options = options,
		                     .directory = scratch_path(text_of("mount-%u", serial++)),
		                     .fd = open("/dev/fuse", O_RDWR | O_CLOEXEC | O_NONBLOCK) };
	slow->bytes = read_whole_file(options.source, &slow->size_bytes);
	/* The mount is made in a private mount namespace, so it disappears however the test program ends. */
	if (slow->fd < 0 || mkdir(slow->directory, 0755) != 0 || unshare(CLONE_NEWNS) != 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
	    mount("slow", slow->directory, "fuse", 0,
	          text_of("fd=%d,rootmode=40000,user_id=%u,group_id=%u", slow->fd, options.owner, options.owner)) != 0)
		cannot_run("FUSE cannot be mounted");
	assert_int_equal(pthread_create(&slow->thread, NULL, serve, slow), 0);
	return slow;
}

void slow_mount_stop(struct slow_mount *mount)
{
	mount->is_stopping = true;
	pthread_join(mount->thread, NULL);
	close(mount->fd);
	umount2(mount->directory, MNT_DETACH);
	arrfree(mount->waiting);
	free(mount);
}

const char *slow_mount_path(const struct slow_mount *mount)
{
	return text_of("%s/slow", mount->directory);
}

unsigned slow_mount_delayed_count(const struct slow_mount *mount)
{
	return mount->delayed_count;
}
