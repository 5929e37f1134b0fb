#include "tests/support/builder.h"

#include <fnmatch.h>

#include "tests/support/testing.h"

/* Noon on 1 January 2024. */
#define START_UNIX_NS (UINT64_C(1704110400) * NS_PER_SECOND)

static void begin_segment(struct builder *builder)
{
	builder->catalog = catalog_create();
	builder->writer = writer_create(builder->catalog);
}

static void free_segment(struct builder *builder)
{
	writer_free(builder->writer);
	catalog_free(builder->catalog);
}

struct builder *builder_create(void)
{
	struct builder *builder = NEW(struct builder);
	builder->session = (struct session){
		.id = 1,
		.start_unix_ns = START_UNIX_NS,
		.frequency_hz = 1000,
		.target = "app",
		.architecture = "x86_64",
		.kernel = "6.1.0",
		.source_count = 1,
		.sources = { { .name = "cpu-clock", .measures_cpu_time = true } },
		.ended_cleanly = true,
	};
	recording_put_header(&builder->bytes);
	begin_segment(builder);
	return builder;
}

void builder_free(struct builder *builder)
{
	recording_free(builder->recording);
	free_segment(builder);
	arrfree(builder->bytes);
	free(builder);
}

thread_id builder_thread(struct builder *builder, uint32_t pid, uint32_t tid, const char *name)
{
	struct thread thread = { .pid = pid, .tid = tid, .name = catalog_add_string(builder->catalog, name) };
	return catalog_add_thread(builder->catalog, thread);
}

static frame_id add_frame(struct catalog *catalog, char *name, module_id module, const char *source,
                          frame_id inlined_into)
{
	uint32_t line = 0;
	char *colon = strrchr(name, ':');
	if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
		line = (uint32_t)strtoul(colon + 1, NULL, 10);
		*colon = '\0';
	}
	bool is_library = !fnmatch("@(pthread_|start_thread|std::|__libc_|operator new)*", name, FNM_EXTMATCH);
	string_id file = is_library ? 0 : catalog_add_string(catalog, source);
	function_id function = catalog_add_function(
		catalog,
		(struct function){ .name = catalog_add_string(catalog, name), .file = file, .module = module });
	return catalog_add_frame(catalog, (struct frame){ function, file, line, inlined_into });
}

static module_id add_default_module(struct catalog *catalog, bool in_kernel)
{
	struct module row = { .path = catalog_add_string(catalog, in_kernel ? "[kernel]" : "/bin/app"),
		              .build_id = catalog_add_string(catalog, in_kernel ? "" : "0123456789abcdef"),
		              .kind = in_kernel ? MODULE_KERNEL : MODULE_FILE,
		              .symbols = in_kernel ? SYMBOLS_FUNCTIONS : SYMBOLS_LINES };
	return catalog_add_module(catalog, row);
}

/* `text` is a path, a language's module, or a runtime's path followed by its language's module. */
static module_id add_module(struct catalog *catalog, const char *text)
{
	size_t path_length = strcspn(text, "[");
	struct module row = { .path = catalog_add_bytes(catalog, text, path_length ?: strlen(text)),
		              .kind = path_length ? MODULE_FILE : MODULE_JIT,
		              .symbols = path_length ? SYMBOLS_EXPORTED : SYMBOLS_LINES };
	for (enum language language = LANGUAGE_NONE + 1; language < LANGUAGE_END; language++) {
		if (strcmp(text + path_length, language_module_path(language)) == 0)
			row.language = language;
	}
	return catalog_add_module(catalog, row);
}

/* Text that contains "<" is not split at ">", so that tests can use names with templates or markup. */
static location_id add_location(struct catalog *catalog, char *text)
{
	char *names = strsep(&text, BUILDER_IN);
	const char *module_text = strsep(&text, BUILDER_IN);
	bool in_kernel = strstr(names, "_[k]");
	module_id module = module_text ? add_module(catalog, module_text) : add_default_module(catalog, in_kernel);
	const char *source = module_text || in_kernel ? text : "app.c";
	const char *separators = strchr(names, '<') ? "" : ">";
	frame_id frame = 0;
	while (names)
		frame = add_frame(catalog, strsep(&names, separators), module, source, frame);
	return catalog_add_location(
		catalog, (struct location){ .address = 0x1000 + 16 * frame, .module = module, .frame = frame });
}

stack_id builder_stack(struct builder *builder, const char *stack)
{
	AUTO_FREE char *copy = copy_string(stack);
	stack_id id = 0;
	for (char *rest = copy; rest && *rest;) {
		char *names = strsep(&rest, ";");
		if (!id && strcmp(names, "[truncated]") == 0)
			id = STACK_TRUNCATED;
		else
			id = catalog_add_stack(builder->catalog, id, add_location(builder->catalog, names));
	}
	return id;
}

site_id builder_site(struct builder *builder, const char *name)
{
	struct site site = { .name = catalog_add_string(builder->catalog, name),
		             .file = catalog_add_string(builder->catalog, "app.c"),
		             .line = 1 };
	return catalog_add_site(builder->catalog, site);
}

void builder_add(struct builder *builder, struct event event)
{
	if (event.text && !event.text_length)
		event.text_length = (uint32_t)strlen(event.text);
	builder->session.features |= (event.kind == EVENT_WAIT ? FEATURE_OFF_CPU : 0) |
	                             (event_needs_goroutine(&event) ? FEATURE_GOROUTINES : 0) |
	                             (event.kind == EVENT_ALLOCATE ? FEATURE_ALLOCATIONS : 0);
	builder->session.end_ns = MAX(builder->session.end_ns, event.time_ns);
	writer_add(builder->writer, &event);
}

static void add_sample(struct builder *builder, thread_id thread, stack_id stack, uint8_t flags, uint64_t time_ns)
{
	builder_add(builder, (struct event){ .time_ns = time_ns,
	                                     .kind = EVENT_SAMPLE,
	                                     .flags = flags,
	                                     .thread = thread,
	                                     .stack = stack,
	                                     .weight = NS_PER_MS,
	                                     .duration_ns = NS_PER_MS });
}

static uint8_t flags_of(const char *stack)
{
	return stack && strstr(stack, "_[k]") ? EVENT_FLAG_KERNEL : 0;
}

void builder_sample(struct builder *builder, thread_id thread, const char *stack, uint64_t time_ns)
{
	add_sample(builder, thread, builder_stack(builder, stack), flags_of(stack), time_ns);
}

void builder_samples(struct builder *builder, thread_id thread, const char *stack, uint64_t start_ns, size_t count)
{
	stack_id id = builder_stack(builder, stack);
	uint8_t flags = flags_of(stack);
	for (size_t i = 0; i < count; i++)
		add_sample(builder, thread, id, flags, start_ns + i * NS_PER_MS + NS_PER_MS / 2);
}

void builder_wait(struct builder *builder, thread_id thread, const char *stack, enum wait_kind kind, uint64_t start_ns,
                  uint64_t end_ns)
{
	uint64_t duration_ns = end_ns - start_ns;
	builder_add(builder, (struct event){ .time_ns = end_ns,
	                                     .kind = EVENT_WAIT,
	                                     .wait_kind = kind,
	                                     .thread = thread,
	                                     .stack = builder_stack(builder, stack),
	                                     .weight = duration_ns,
	                                     .duration_ns = duration_ns,
	                                     .runnable_ns = kind == WAIT_PREEMPTED ? duration_ns : 0 });
}

void builder_begin(struct builder *builder, thread_id thread, const char *name, const char *tag, uint64_t time_ns)
{
	builder_add(builder, (struct event){ .time_ns = time_ns,
	                                     .kind = EVENT_SPAN_BEGIN,
	                                     .thread = thread,
	                                     .site = builder_site(builder, name),
	                                     .text = tag });
}

void builder_end(struct builder *builder, thread_id thread, uint64_t time_ns)
{
	builder_add(builder, (struct event){ .time_ns = time_ns, .kind = EVENT_SPAN_END, .thread = thread });
}

void builder_span(struct builder *builder, thread_id thread, const char *name, uint64_t start_ns, uint64_t end_ns)
{
	builder_begin(builder, thread, name, NULL, start_ns);
	builder_end(builder, thread, end_ns);
}

void builder_flush(struct builder *builder)
{
	struct session so_far = builder->session;
	so_far.ended_cleanly = false;
	batch_pack(writer_take(builder->writer, &so_far), &builder->bytes);
}

void builder_next_segment(struct builder *builder)
{
	builder_flush(builder);
	free_segment(builder);
	begin_segment(builder);
	struct session *session = &builder->session;
	session->start_unix_ns += session->end_ns - session->start_ns;
	session->start_ns = session->end_ns;
	session_clear_losses(session);
}

static void finish(struct builder *builder)
{
	if (!builder->recording)
		batch_pack(writer_take(builder->writer, &builder->session), &builder->bytes);
}

struct recording *builder_open(struct builder *builder)
{
	finish(builder);
	if (!builder->recording)
		assert_ok(recording_open_bytes("built", builder->bytes, arrlenu(builder->bytes), &builder->recording));
	return builder->recording;
}

const char *builder_save(struct builder *builder, const char *path)
{
	finish(builder);
	write_whole_file(path, builder->bytes, arrlenu(builder->bytes));
	return path;
}
