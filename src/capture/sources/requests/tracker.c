#include "capture/sources/requests/tracker.h"

#include "base/clock.h"
#include "capture/sources/requests/connection.h"
#include "ingest/sink.h"

#define SWEEP_INTERVAL_NS (100 * NS_PER_MS)

/* An open request is written once it is this old, so that a recording shows it even if it never ends. */
#define REQUEST_ANNOUNCEMENT_NS (50 * NS_PER_MS)

/*
 * How long an open call is held back, since its begin says more once its reply has come, and how long a reply that is
 * timed by turns may pause. The shorter time, for live outputs, is within the time that triggers wait for events.
 */
#define PATIENCE_NS (10 * NS_PER_SECOND)
#define LIVE_PATIENCE_NS (250 * NS_PER_MS)

/* A socket is first checked after this long without a record. A sweep checks only so many. */
#define CHECK_DELAY_NS NS_PER_SECOND
#define CHECKS_PER_SWEEP 256

#define TIME_AFTER_ALL_NS (UINT64_MAX / 2)

struct connection_entry {
	/* The socket's address. */
	uint64_t key;
	struct connection *value;
};

struct tracker {
	struct tracker_settings settings;
	struct connection_context context;
	MAP(struct connection_entry) connections;
	uint64_t next_sweep_ns;
	bool has_unix_sockets;
};

struct tracker *tracker_create(const struct tracker_settings *settings)
{
	struct tracker *tracker = NEW(struct tracker);
	tracker->settings = *settings;
	tracker->context.pool.batch = event_batch_create(settings->sink);
	tracker->context.workers.pool = &tracker->context.pool;
	tracker->context.tally = (struct tally){ .sink = settings->sink, .is_live = settings->is_live };
	return tracker;
}

static void free_connections(struct tracker *tracker)
{
	FOR_EACH(entry, tracker->connections)
		connection_leave_open(entry->value);
	FOR_EACH(entry, tracker->connections)
		connection_free(entry->value, TIME_AFTER_ALL_NS);
	map_free(tracker->connections);
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	struct connection_context *context = &tracker->context;
	free_connections(tracker);
	workers_deinit(&context->workers);
	span_pool_deinit(&context->pool);
	event_batch_free(context->pool.batch);
	server_links_free(context->links);
	tally_deinit(&context->tally);
	free(tracker);
}

static struct socket_slot *slot_of(const struct tracker *tracker, struct socket_identity socket)
{
	return &tracker->settings.slots[socket_slot_index((uint32_t)socket.address)];
}

static void set_interest(const struct tracker *tracker, struct socket_identity socket, enum socket_interest interest)
{
	__atomic_store_n(&slot_of(tracker, socket)->interest, (uint64_t)socket.inode << 8 | interest, __ATOMIC_RELAXED);
}

static void remove_connection(struct tracker *tracker, struct connection *connection, uint64_t time_ns)
{
	map_remove(tracker->connections, connection->identity.address);
	connection_free(connection, time_ns);
}

static struct connection *find_connection(const struct tracker *tracker, struct socket_identity socket)
{
	struct connection *connection = map_get(tracker->connections, socket.address);
	return connection && connection->identity.inode == socket.inode ? connection : NULL;
}

static void take_connection(struct tracker *tracker, const struct connection_record *record)
{
	struct connection *connection = map_get(tracker->connections, record->identity.address);
	/* A socket that failed to connect may be connected again. */
	if (connection && connection->identity.inode == record->identity.inode && !record->is_connecting) {
		socket_stream_restart(&connection->stream);
		if (connection->interest != INTEREST_TURNS)
			set_interest(tracker, record->identity, connection->interest);
		return;
	}
	if (connection)
		remove_connection(tracker, connection, record->header.time_ns);
	if (arrlen(tracker->connections) >= CONNECTION_LIMIT) {
		set_interest(tracker, record->identity, INTEREST_NONE);
		tally_add(&tracker->context.tally, TALLY_EXCESS_CONNECTION);
		return;
	}
	tracker->has_unix_sockets |= record->transport == TRANSPORT_UNIX;
	connection = connection_create(&tracker->context, record);
	connection->last_record_ns = record->header.time_ns;
	map_put(tracker->connections, record->identity.address, connection);
}

/* The socket's RECORD_CONNECTION was lost. The programs send another once the socket has lost its slot. */
static void ask_for_connection(const struct tracker *tracker, struct socket_identity socket)
{
	struct socket_slot *slot = slot_of(tracker, socket);
	if (slot->identity.inode == socket.inode && !slot->has_ended && !slot->is_left_out)
		__atomic_store_n(&slot->identity.inode, 0, __ATOMIC_RELAXED);
}

static void take_transfer(struct tracker *tracker, const struct transfer_record *record)
{
	struct connection *connection = find_connection(tracker, record->identity);
	uint64_t time_ns = record->header.time_ns;
	if (record->header.type == RECORD_LEFT_OUT)
		tally_add(&tracker->context.tally, TALLY_SHED_CONNECTION);
	if (!connection) {
		if (record->header.type == RECORD_TRANSFER && record->length)
			ask_for_connection(tracker, record->identity);
		return;
	}
	connection->last_record_ns = time_ns;
	if (record->header.type == RECORD_IO_URING)
		connection_stop(connection, UNTIMED_IO_URING, time_ns);
	if (record->header.type == RECORD_LEFT_OUT || !connection_take(connection, record)) {
		remove_connection(tracker, connection, time_ns);
	} else if (connection_interest(connection) != connection->interest) {
		connection->interest = connection_interest(connection);
		set_interest(tracker, record->identity, connection->interest);
	}
}

void tracker_take(struct tracker *tracker, const struct record_header *record)
{
	struct connection_context *context = &tracker->context;
	if (!context->pool.start_ns)
		context->pool.start_ns = sink_start_ns(tracker->settings.sink);
	if (record->type == RECORD_CONNECTION) {
		take_connection(tracker, (const struct connection_record *)record);
	} else if (record->type == RECORD_ARRIVAL) {
		const struct arrival_record *arrival = (const struct arrival_record *)record;
		struct connection *connection = find_connection(tracker, arrival->identity);
		if (connection)
			socket_stream_add_arrival(&connection->stream, arrival);
	} else if (record->type == RECORD_WORK) {
		uint64_t goroutine = ((const struct work_record *)record)->goroutine;
		workers_turn_to(&context->workers, record, goroutine,
		                goroutine ? workers_request(&context->workers, record, goroutine) : NULL);
	} else {
		take_transfer(tracker, (const struct transfer_record *)record);
	}
}

/* The server's end of a UNIX socket is closed without a record. Its last records may still be on their way, though. */
static void check_socket(const struct tracker *tracker, struct connection *connection)
{
	if (!connection->closed_by_ns && !tracker->settings.is_open(tracker->settings.context, connection->identity))
		connection->closed_by_ns = monotonic_ns();
}

void tracker_note_skipped_programs(struct tracker *tracker)
{
	tracker->context.has_skipped_programs = true;
}

void tracker_check_sockets(struct tracker *tracker)
{
	FOR_EACH(entry, tracker->connections)
		if (entry->value->conversation.oldest)
			check_socket(tracker, entry->value);
}

static uint64_t time_before(uint64_t time_ns, uint64_t interval_ns)
{
	return time_ns - MIN(time_ns, interval_ns);
}

static void sweep(struct tracker *tracker, uint64_t time_ns)
{
	uint64_t overdue_ns = time_before(time_ns, tracker->settings.is_live ? LIVE_PATIENCE_NS : PATIENCE_NS);
	unsigned check_count = 0;
	/* The loop runs backwards because removing an entry moves the last entry into its position. */
	for (ptrdiff_t i = arrlen(tracker->connections) - 1; i >= 0; i--) {
		struct connection *connection = tracker->connections[i].value;
		if (connection->closed_by_ns && connection->closed_by_ns < time_ns) {
			remove_connection(tracker, connection, connection->closed_by_ns);
			continue;
		}
		if (connection->last_record_ns < overdue_ns)
			conversation_settle(&connection->conversation);
		connection_announce(connection, time_before(time_ns, REQUEST_ANNOUNCEMENT_NS), overdue_ns);
		uint64_t quiet_ns = time_before(time_ns, connection->last_record_ns);
		if (quiet_ns > CHECK_DELAY_NS && time_ns > connection->next_check_ns &&
		    check_count++ < CHECKS_PER_SWEEP) {
			check_socket(tracker, connection);
			connection->next_check_ns =
				time_ns + (connection->conversation.oldest ? CHECK_DELAY_NS : quiet_ns);
		}
	}
	workers_prune(&tracker->context.workers);
	if (tracker->has_unix_sockets && tracker->context.has_skipped_programs)
		tally_skipped_programs(&tracker->context.tally);
}

void tracker_advance(struct tracker *tracker, uint64_t time_ns)
{
	if (time_ns >= tracker->next_sweep_ns) {
		sweep(tracker, time_ns);
		tracker->next_sweep_ns = time_ns + SWEEP_INTERVAL_NS;
	}
	event_batch_flush(tracker->context.pool.batch);
}

void tracker_finish(struct tracker *tracker)
{
	for (ptrdiff_t i = arrlen(tracker->connections) - 1; i >= 0; i--) {
		struct connection *connection = tracker->connections[i].value;
		if (connection->closed_by_ns)
			remove_connection(tracker, connection, connection->closed_by_ns);
		else
			conversation_settle(&connection->conversation);
	}
	FOR_EACH(entry, tracker->connections)
		connection_announce(entry->value, UINT64_MAX, UINT64_MAX);
	free_connections(tracker);
	event_batch_flush(tracker->context.pool.batch);
	tally_finish(&tracker->context.tally);
}
