/*
 * What the programs in requests.bpf.c report about the targets' sockets, and the tables that they share with the
 * recorder. This header is compiled both for BPF and for user space.
 */
#pragma once

#include "bpf/wait_records.h"

enum request_record_type {
	/* struct connection_record. It comes before the other records of a socket, and may be repeated. */
	RECORD_CONNECTION = RECORD_TYPE(SOURCE_REQUESTS, 0),
	/* struct transfer_record. */
	RECORD_TRANSFER = RECORD_TYPE(SOURCE_REQUESTS, 1),
	/* struct arrival_record. Its header has no thread. */
	RECORD_ARRIVAL = RECORD_TYPE(SOURCE_REQUESTS, 2),
	/* struct transfer_record without bytes: the socket can carry no further reply. Its header has no thread. */
	RECORD_CLOSE = RECORD_TYPE(SOURCE_REQUESTS, 3),
	/* struct transfer_record without bytes: the socket is not followed until the next RECORD_CONNECTION. */
	RECORD_LEFT_OUT = RECORD_TYPE(SOURCE_REQUESTS, 4),
	/* struct transfer_record without bytes: the socket is used through io_uring, and is not followed any more. */
	RECORD_IO_URING = RECORD_TYPE(SOURCE_REQUESTS, 5),
	/* struct work_record: the thread has gone back to wait for events, or it runs that goroutine. */
	RECORD_WORK = RECORD_TYPE(SOURCE_REQUESTS, 6),
};

/* The kernel reuses a socket's address at once, so it takes both members to identify a socket. */
struct socket_identity {
	__u64 address;
	__u32 inode;
} __attribute__((packed, aligned(4)));

enum socket_transport {
	/* Positions in a stream are TCP's sequence numbers, which are the same at both ends. */
	TRANSPORT_TCP,
	/* For these two, a position is the number of bytes since the latest RECORD_CONNECTION. */
	TRANSPORT_UNIX,
	/* Multipath TCP, or TCP with TLS in the kernel. The times of arrival are unknown. */
	TRANSPORT_OTHER,
};

/* Room for a UNIX socket's `sun_path`. */
#define SOCKET_PATH_BYTES 112

struct connection_record {
	struct record_header header;
	struct socket_identity identity;
	/* An enum socket_transport. */
	__u8 transport;
	/* The target accepted the connection. Otherwise the target is the client. */
	__u8 is_served;
	/* The thread is in connect(). */
	__u8 is_connecting;
	__u8 path_length;
	/* For a UNIX socket: the address of the other end's socket. */
	__u64 peer_address;
	/* As in struct work_record. */
	__u64 goroutine;
	struct socket_details socket;
	char path[SOCKET_PATH_BYTES];
};

/* The most bytes that follow one struct transfer_record. A larger transfer takes several records with one header. */
#define TRANSFER_PIECE_BYTES 4096

enum transfer_flag {
	TRANSFER_WRITE = 1 << 0,
	/* The socket has no unread bytes now. */
	TRANSFER_NOTHING_UNREAD = 1 << 1,
	/* One end has shut the connection down, which takes one sequence number. */
	TRANSFER_SHUT_DOWN = 1 << 2,
	/* The transport is TRANSPORT_TCP. A connection ceases to have that when it starts TLS in the kernel. */
	TRANSFER_TCP = 1 << 3,
	/*
	 * In RECORD_CLOSE: the client has reset the connection. The write that provoked that may have its record to
	 * come.
	 */
	TRANSFER_RESET = 1 << 4,
};

/* A read or a write. A length of 0 means the end of the stream for a read, and a broken connection for a write. */
struct transfer_record {
	struct record_header header;
	struct socket_identity identity;
	/* How many bytes of the stream the record stands for. The first `copied_length` of them follow the record. */
	__u32 length;
	__u16 copied_length;
	/* A set of enum transfer_flag. */
	__u16 flags;
	/* The positions in the two streams after these bytes. */
	__u32 read_position;
	__u32 write_position;
	/*
	 * The last two times at which bytes arrived while none were unread, or 0, and the position of the first byte.
	 */
	__u32 arrival_positions[2];
	__u64 arrivals_ns[2];
	/* As in struct work_record. */
	__u64 goroutine;
};

/* Bytes have arrived: on a TCP socket behind unread ones, and on a UNIX socket in any case. */
struct arrival_record {
	struct record_header header;
	struct socket_identity identity;
	/* For TCP the position of the first byte, and for a UNIX socket the number of bytes. */
	__u32 position_or_length;
};

struct work_record {
	struct record_header header;
	/* The id of the goroutine that the thread runs. It is 0 if the thread is idle, or is not one of Go's. */
	__u64 goroutine;
};

/* What the recorder needs of a socket's bytes. */
enum socket_interest {
	/* The start of each turn, which is all that one end sends before the other sends again. */
	INTEREST_TURNS,
	/* Every byte, up to a limit for one call. */
	INTEREST_ALL_BYTES,
	INTEREST_NO_BYTES,
	/* No record at all. */
	INTEREST_NONE,
};

/* The number of entries in the maps `socket_slots` and `socket_arrivals`. */
#define SOCKET_SLOT_BITS 16

/*
 * An entry of a direct-mapped table, which the recorder maps into its memory. A socket takes over the slot from any
 * other, and then sends RECORD_CONNECTION again. The recorder clears `identity` to get that record again.
 */
struct socket_slot {
	struct socket_identity identity;
	__u8 is_served;
	/* RECORD_CLOSE or RECORD_IO_URING has been sent. */
	__u8 has_ended;
	__u8 is_left_out;
	__u8 last_was_write;
	/* How many more bytes of the current turn are copied. */
	__u32 turn_budget_bytes;
	/* After the latest record. Where the kernel has no positions, they are counted here. */
	__u32 read_position;
	__u32 write_position;
	/* The low bits of the time of the latest RECORD_ARRIVAL. */
	__u32 arrival_ns;
	/*
	 * Only the recorder writes this: an inode times 256, plus the enum socket_interest for the socket with that
	 * inode.
	 */
	__u64 interest;
};

static inline __attribute__((always_inline)) __u32 socket_slot_index(__u32 low_address_bits)
{
	return low_address_bits * 0x9e3779b1 >> (32 - SOCKET_SLOT_BITS);
}

/* What a system call does with a socket. `socket_calls` is indexed like `call_objects`. */
enum socket_call {
	SOCKET_CALL_OTHER,
	/* These calls read. */
	SOCKET_CALL_READ,
	SOCKET_CALL_RECVFROM,
	SOCKET_CALL_READV,
	SOCKET_CALL_RECVMSG,
	SOCKET_CALL_RECVMMSG,
	/* These calls write. */
	SOCKET_CALL_WRITE,
	SOCKET_CALL_WRITEV,
	SOCKET_CALL_SENDMSG,
	SOCKET_CALL_SENDMMSG,
	SOCKET_CALL_SENDFILE,
	/* It reads from one descriptor and writes to another. */
	SOCKET_CALL_SPLICE,
	/* These calls wait for events. */
	SOCKET_CALL_EPOLL,
	SOCKET_CALL_POLL,
	SOCKET_CALL_SELECT,
	SOCKET_CALL_IO_URING,
};

enum transfer_direction {
	DIRECTION_READ,
	DIRECTION_WRITE,
	DIRECTION_END
};

/* How many copies there are of the programs for the socket tracepoints: see is_first_copy(). */
#define TRANSFER_COPY_COUNT 3

/* Under overload, one connection in 2^level is followed. */
#define SHEDDING_LEVEL_LIMIT 10

/* Global variables of the programs. */
struct request_state {
	/* The programs raise the level when a ring fills up. The recorder both raises and lowers it. */
	__u32 shedding_level;
	/* Only where the system-call tracepoint is used: a target has called io_uring_enter(). */
	__u32 has_seen_io_uring;
	/* A target has used a TCP socket that has no backlog, such as a client's. Until then, those need no look-up. */
	__u32 has_other_sockets;
	/* The recorder sets this before it attaches the spare copies of the programs. */
	__u32 has_spares;
	__u64 level_changed_ns;
};
