#include "tests/support/scene.h"

struct builder *scene_create(void)
{
	return keep(builder_create());
}

struct query *scene_query(struct builder *builder, struct selection selection)
{
	struct query *query = NULL;
	assert_ok(query_create(builder_open(builder), &selection, &query));
	return keep(query);
}

void scene_event(struct builder *builder, thread_id thread, enum event_kind kind, const char *name, uint64_t id,
                 uint64_t time_ns)
{
	builder_add(builder, (struct event){ .time_ns = time_ns,
	                                     .kind = (uint8_t)kind,
	                                     .thread = thread,
	                                     .site = name ? builder_site(builder, name) : 0,
	                                     .id = id });
}

void scene_lock_wait(struct builder *builder, thread_id thread, const char *stack, struct window time, thread_id waker,
                     const char *waker_stack)
{
	builder_add(builder, (struct event){ .time_ns = time.end_ns,
	                                     .kind = EVENT_WAKE,
	                                     .thread = waker,
	                                     .stack = builder_stack(builder, waker_stack),
	                                     .peer = thread });
	builder_add(builder, (struct event){ .time_ns = time.end_ns,
	                                     .kind = EVENT_WAIT,
	                                     .wait_kind = WAIT_LOCK,
	                                     .thread = thread,
	                                     .stack = builder_stack(builder, stack),
	                                     .peer = waker,
	                                     .id = 0x1000,
	                                     .weight = time.end_ns - time.start_ns,
	                                     .duration_ns = time.end_ns - time.start_ns });
}

static const char *join(ARRAY(const char *const) parts, const char *separator)
{
	const char *text = "";
	FOR_EACH(part, parts)
		text = text_of("%s%s%s", text, part == parts ? "" : separator, *part);
	return text;
}

const char *scene_notices(const struct query *query)
{
	return join((const char *const *)query_notices(query), "\n");
}

const char *scene_join(ARRAY(const char *const) names)
{
	return join(names, ";");
}
