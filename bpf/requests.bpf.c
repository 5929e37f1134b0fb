/*
 * Reports what the targets read from and write to their connected stream sockets, and when the bytes arrived. The
 * recorder finds the requests in that.
 *
 * Reads and writes come from the tracepoints sock_recv_length and sock_send_length, which run for sockets only. Before
 * Linux 6.5 those are missing or do not see sendfile(), and sys_exit is used, which runs for every system call. Neither
 * says where the bytes are, so they are found through the arguments of the system call.
 *
 * splice() from a socket passes no such tracepoint. The recorder infers that read from the socket's next record.
 */
#include "bpf/socket_state.h"

/* Further bytes on a TCP socket are reported only if this time has passed, since a large body has many packets. */
#define ARRIVAL_INTERVAL_NS 20000

/* Like `last_copies` in struct loop_state, for the threads that have no such state, by the low bits of their ids. */
#define OTHER_THREAD_COUNT 4096
__u8 last_copies_of_others[OTHER_THREAD_COUNT][DIRECTION_END];

/* The most messages of one recvmmsg() or sendmmsg(), which is the kernel's own limit. */
#define MESSAGE_LIMIT 1024

static __always_inline void send_arrival(const struct socket_slot *slot, __u32 position_or_length, __u64 now_ns)
{
	struct arrival_record record = { { now_ns, .type = RECORD_ARRIVAL, .cpu = bpf_get_smp_processor_id() },
		                         slot->identity,
		                         position_or_length };
	if (state.start_ns)
		emit_socket_record(&record.header, sizeof(record));
}

/*
 * A UNIX socket has no tracepoint for arrivals, so the sender notes them, whichever process it is. It does so after it
 * has woken the receiver. If the bytes have been read by then, the time of the read is close enough.
 */
static __always_inline void note_unix_send(struct unix_sock *sender, __u32 length, bool is_typed)
{
	struct sock *receiver = READ(sender, peer);
	if (!receiver)
		return;
	struct socket_slot *slot = followed_slot(receiver);
	struct socket_arrival *arrival = arrival_for(receiver);
	if (slot && slot->identity.inode == inode_of(receiver, is_typed)) {
		__u64 now_ns = bpf_ktime_get_ns();
		if (READ(receiver, sk_receive_queue.qlen))
			send_arrival(slot, length, now_ns);
	} else if (arrival && has_unix_address(receiver)) {
		__u32 unread_count = READ(receiver, sk_receive_queue.qlen), inode = inode_of(&sender->sk, is_typed);
		bool is_noted = arrival->address == (__u64)receiver && arrival->positions[0] == inode;
		if (unread_count == 1 || (unread_count && !is_noted))
			note_arrival(receiver, inode);
	}
}

/* Finds the user memory that the current system call has read into or written from. */
static __always_inline void find_buffers(struct transfer_scratch *scratch, struct task_struct *task,
                                         enum socket_call call)
{
	__u64 pointer = call_argument(task, 1);
	scratch->buffer = (struct user_iovec){ pointer, 0 };
	scratch->vector_count = 0;
	struct user_message message;
	if (call == SOCKET_CALL_READ || call == SOCKET_CALL_RECVFROM || call == SOCKET_CALL_WRITE) {
		scratch->buffer.length = scratch->record.length;
	} else if (is_in_32_bit_call(task)) {
		return;
	} else if (call == SOCKET_CALL_READV || call == SOCKET_CALL_WRITEV) {
		scratch->vector = pointer;
		scratch->vector_count = call_argument(task, 2);
	} else if ((call == SOCKET_CALL_RECVMSG || call == SOCKET_CALL_SENDMSG) &&
	           bpf_probe_read_user(&message, sizeof(message), (void *)pointer) == 0) {
		scratch->vector = message.vector;
		scratch->vector_count = message.vector_count;
	}
}

/* Completes the record with what depends on the thread. It is global to be verified once. */
__noinline int describe_thread(__u32 index, __u32 call)
{
	struct transfer_scratch *scratch = scratch_at(index);
	struct task_struct *task = bpf_get_current_task_btf();
	if (!scratch)
		return 0;
	struct transfer_record *record = &scratch->record;
	fill_header_quickly(&record->header, RECORD_TRANSFER, task, record->header.time_ns);
	record->goroutine = calling_goroutine(task);
	note_socket_use(task, scratch->connection.is_served && !(record->flags & TRANSFER_WRITE));
	find_buffers(scratch, task, call);
	return 0;
}

/* Whether the result of a read or a write is worth a record: bytes, the end of the stream, or a broken connection. */
static __always_inline bool is_reportable(long result, enum transfer_direction direction)
{
	return result > 0 || (!result && direction == DIRECTION_READ) || result == -EPIPE || result == -ECONNRESET;
}

/* The current task is a target, and has read from or written to a stream socket in `call`. */
static __always_inline void take_transfer(struct sock *socket, enum transfer_direction direction, __u8 copy,
                                          long result, enum socket_call call, bool is_typed)
{
	__u32 index = copy * DIRECTION_END + direction;
	struct transfer_scratch *scratch = scratch_at(index);
	__u32 inode = inode_of(socket, is_typed);
	if (!scratch || !inode || (is_typed && is_kernels_own(socket)))
		return;
	scratch->record.identity = (struct socket_identity){ (__u64)socket, inode };
	scratch->record.length = result > 0 ? result : 0;
	scratch->record.flags = direction == DIRECTION_WRITE || result < 0 ? TRANSFER_WRITE : 0;
	scratch->is_io_uring = call == SOCKET_CALL_IO_URING;
	if (!describe_stream(scratch, socket, is_typed))
		return;
	describe_thread(index, call);
	report_transfer(index);
}

/*
 * The call in which the current thread uses a socket. io_uring also works when a thread leaves the kernel for any other
 * reason, so in a thread that has a ring, the call counts only if its descriptor is that of the socket.
 */
static __always_inline enum socket_call call_on_socket(struct task_struct *task, struct sock *socket,
                                                       enum transfer_direction direction)
{
	struct task_struct___sockets *view = (void *)task;
	if (task->flags & PF_IO_WORKER)
		return SOCKET_CALL_IO_URING;
	enum socket_call call = current_socket_call(task);
	if (!bpf_core_field_exists(view->io_uring) || !view->io_uring)
		return call;
	bool is_of_direction = direction == DIRECTION_READ ? call >= SOCKET_CALL_READ && call < SOCKET_CALL_WRITE
	                                                   : call >= SOCKET_CALL_WRITE && call <= SOCKET_CALL_SPLICE;
	__u32 descriptor = call == SOCKET_CALL_SPLICE ? call_argument(task, 2) : call_argument(task, 0);
	return is_of_direction && socket_of_descriptor(task, descriptor) == socket ? call : SOCKET_CALL_IO_URING;
}

/*
 * From Linux 7.0, a tracepoint's program can be preempted, and until it resumes, the kernel skips it for all other
 * threads on that CPU. The recorder then attaches spare copies. The copies run in the order of their numbers, so one of
 * them is the first to run for a transfer if the last that ran in this thread had no lower number.
 */
static __always_inline bool is_first_copy(struct wait_state *wait, enum transfer_direction direction, __u8 copy)
{
	if (!request_state.has_spares)
		return true;
	__u32 index = bpf_get_current_pid_tgid() % OTHER_THREAD_COUNT;
	__u8 *last_copy = wait ? &wait->loop.last_copies[direction] : &last_copies_of_others[index][direction];
	bool is_first = copy <= *last_copy;
	*last_copy = copy;
	return is_first;
}

static __always_inline int take_read(struct sock *socket, int result, int flags, __u8 copy)
{
	if (!is_reportable(result, DIRECTION_READ) || flags & MSG_NOT_CONSUMING || socket->sk_type != SOCK_STREAM)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct wait_state *wait;
	if (!is_recorded_with_state(task, &wait) || !is_first_copy(wait, DIRECTION_READ, copy))
		return 0;
	enum socket_call call = call_on_socket(task, socket, DIRECTION_READ);
	take_transfer(socket, DIRECTION_READ, copy, result, flags & MSG_TRUNC ? SOCKET_CALL_OTHER : call, true);
	return 0;
}

static __always_inline int take_write(struct sock *socket, int result, __u8 copy)
{
	if (!is_reportable(result, DIRECTION_WRITE) || socket->sk_type != SOCK_STREAM)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct wait_state *wait;
	bool is_from_target = is_recorded_with_state(task, &wait), is_unix = socket->__sk_common.skc_family == AF_UNIX;
	if ((!is_from_target && !is_unix) || !is_first_copy(wait, DIRECTION_WRITE, copy))
		return 0;
	struct unix_sock *unix_socket = is_unix ? bpf_skc_to_unix_sock(socket) : 0;
	if (unix_socket && result > 0)
		note_unix_send(unix_socket, result, true);
	if (is_from_target)
		take_transfer(socket, DIRECTION_WRITE, copy, result, call_on_socket(task, socket, DIRECTION_WRITE),
		              true);
	return 0;
}

struct message_sum {
	__u64 entries;
	/* It starts as `unknown_zero`: see struct stack_copy. */
	__u64 size_bytes;
};

static long add_message_length(__u32 index, struct message_sum *sum)
{
	__u32 length = 0;
	bpf_probe_read_user(&length, sizeof(length),
	                    (void *)sum->entries + (__u64)index * MESSAGE_ENTRY_BYTES + MESSAGE_LENGTH_OFFSET);
	sum->size_bytes += length;
	return 0;
}

/* The system call has used this descriptor in this direction. It is global to be verified once. */
__noinline int take_system_call(__u32 descriptor, __u32 is_write, long result, __u32 call, __u32 is_from_target)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum transfer_direction direction = is_write ? DIRECTION_WRITE : DIRECTION_READ;
	struct sock *socket = is_reportable(result, direction) ? socket_of_descriptor(task, descriptor) : 0;
	if (!socket || BPF_CORE_READ(socket, sk_type) != SOCK_STREAM)
		return 0;
	if (result > 0 && (call == SOCKET_CALL_RECVMMSG || call == SOCKET_CALL_SENDMMSG)) {
		struct message_sum sum = { call_argument(task, 1), unknown_zero };
		bpf_loop(result < MESSAGE_LIMIT ? result : MESSAGE_LIMIT, add_message_length, &sum, 0);
		result = (__s32)sum.size_bytes;
	}
	if (is_write && result > 0 && BPF_CORE_READ(socket, __sk_common.skc_family) == AF_UNIX)
		note_unix_send((void *)socket, result, false);
	if (is_from_target)
		take_transfer(socket, direction, 0, result, call, false);
	return 0;
}

static __always_inline __u32 flags_of_read(struct task_struct *task, enum socket_call call)
{
	if (call == SOCKET_CALL_RECVFROM || call == SOCKET_CALL_RECVMMSG)
		return call_argument(task, 3);
	return call == SOCKET_CALL_RECVMSG ? call_argument(task, 2) : 0;
}

SEC("?tp_btf/sys_exit")
int BPF_PROG(request_system_call, struct pt_regs *registers, long result)
{
	(void)registers;
	struct task_struct *task = bpf_get_current_task_btf();
	enum socket_call call = current_socket_call(task);
	if (call == SOCKET_CALL_OTHER || (call > SOCKET_CALL_SPLICE && call != SOCKET_CALL_IO_URING))
		return 0;
	bool is_from_target = is_recorded(task);
	__u32 flags = flags_of_read(task, call);
	if (call == SOCKET_CALL_IO_URING) {
		if (is_from_target)
			request_state.has_seen_io_uring = true;
		return 0;
	}
	if (is_from_target && (call < SOCKET_CALL_WRITE || call == SOCKET_CALL_SPLICE) && !(flags & MSG_NOT_CONSUMING))
		take_system_call(call_argument(task, 0), false, result, flags & MSG_TRUNC ? SOCKET_CALL_OTHER : call,
		                 true);
	if (call >= SOCKET_CALL_WRITE)
		take_system_call(call == SOCKET_CALL_SPLICE ? call_argument(task, 2) : call_argument(task, 0), true,
		                 result, call, is_from_target);
	return 0;
}

/* Runs for each segment that an established TCP socket receives, before TCP handles it. */
static __always_inline int take_segment(struct sock *socket, struct sk_buff *segment)
{
	const __u32 *sequence = (const __u32 *)segment->cb;
	if (sequence[0] == sequence[1] ||
	    (!socket->sk_max_ack_backlog && !(request_state.has_other_sockets && followed_slot(socket))))
		return 0;
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);
	if (!tcp)
		return 0;
	__u32 position = tcp->rcv_nxt;
	if (position == tcp->copied_seq) {
		note_arrival(socket, position);
		return 0;
	}
	struct socket_slot *slot = followed_slot(socket);
	__u64 now_ns = slot ? bpf_ktime_get_ns() : 0;
	if (slot && (__u32)now_ns - slot->arrival_ns >= ARRIVAL_INTERVAL_NS) {
		slot->arrival_ns = now_ns;
		send_arrival(slot, position, now_ns);
	}
	return 0;
}

/* An event loop sends on a new connection only when that is established, and may have served other requests by then. */
static __noinline void report_connect(struct sock *socket)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct socket_slot *slot = slot_for(socket);
	__u32 inode = inode_of(socket, true);
	if (!slot || !inode || is_kernels_own(socket) || !is_recorded(task) || is_shed(inode))
		return;
	request_state.has_other_sockets = true;
	struct connection_record record = { .identity = { (__u64)socket, inode }, .is_connecting = true };
	fill_header_quickly(&record.header, RECORD_CONNECTION, task, bpf_ktime_get_ns());
	record.goroutine = calling_goroutine(task);
	hide_from_verifier(&record.identity, sizeof(record.identity));
	announce_connection(&record, slot);
}

/* A client can still read its reply after it has shut down its own side, and after the connection has ended. */
static __noinline void report_close(struct sock *socket, struct tcp_sock *tcp, int new_state)
{
	struct socket_slot *slot = followed_slot(socket);
	if (!slot || !state.start_ns || slot->identity.inode != inode_of(socket, true))
		return;
	if (!slot->is_served && (socket->sk_shutdown != SHUTDOWN_MASK || tcp->rcv_nxt - tcp->copied_seq > 1))
		return;
	struct transfer_record record = { { bpf_ktime_get_ns(), .cpu = bpf_get_smp_processor_id() },
		                          slot->identity,
		                          .flags = TRANSFER_SHUT_DOWN |
		                                   (tcp->inet_conn.icsk_ulp_ops ? 0 : TRANSFER_TCP) };
	read_tcp_positions(&record, tcp, true);
	bool is_reset = new_state == TCP_CLOSE && socket->sk_shutdown != SHUTDOWN_MASK;
	record.flags |= is_reset ? TRANSFER_RESET : 0;
	slot->has_ended = send_without_bytes(&record, RECORD_CLOSE) && !is_reset;
}

static __always_inline int take_tcp_state(struct sock *socket, int old_state, int new_state)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(socket);
	if (!tcp)
		return 0;
	/* The segment that completes a connection may hold a request, as with TCP_DEFER_ACCEPT. tcp_probe misses it. */
	if (old_state == TCP_SYN_RECV && new_state == TCP_ESTABLISHED && socket->sk_max_ack_backlog)
		note_arrival(socket, tcp->rcv_nxt);
	else if (new_state == TCP_SYN_SENT)
		report_connect(socket);
	else if (new_state == TCP_FIN_WAIT1 || new_state == TCP_LAST_ACK || new_state == TCP_CLOSE)
		report_close(socket, tcp, new_state);
	return 0;
}

/* The last two need no is_first_copy(), because it does no harm if they run twice. */
#define SOCKET_PROGRAMS(copy)                                                                                          \
	SEC("?tp_btf/sock_recv_length") int BPF_PROG(request_read_##copy, struct sock *socket, int result, int flags)  \
	{                                                                                                              \
		return take_read(socket, result, flags, copy);                                                         \
	}                                                                                                              \
	SEC("?tp_btf/sock_send_length") int BPF_PROG(request_write_##copy, struct sock *socket, int result)            \
	{                                                                                                              \
		return take_write(socket, result, copy);                                                               \
	}                                                                                                              \
	SEC("?tp_btf/tcp_probe") int BPF_PROG(request_tcp_##copy, struct sock *socket, struct sk_buff *segment)        \
	{                                                                                                              \
		return take_segment(socket, segment);                                                                  \
	}                                                                                                              \
	SEC("?tp_btf/inet_sock_set_state")                                                                             \
	int BPF_PROG(request_state_##copy, struct sock *socket, int old_state, int new_state)                          \
	{                                                                                                              \
		return take_tcp_state(socket, old_state, new_state);                                                   \
	}

SOCKET_PROGRAMS(0)
SOCKET_PROGRAMS(1)
SOCKET_PROGRAMS(2)

/* The recorder runs this with the address of a socket, which may have been freed, to learn whether it is still open. */
SEC("?raw_tp")
int request_socket_inode(const __u64 *arguments)
{
	return inode_of((void *)arguments[0], false);
}
