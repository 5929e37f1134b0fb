#include "ingest/symbolization.h"

#include <string.h>

#include "ingest/file_state.h"
#include "ingest/sink.h"
#include "ingest/sink_state.h"
#include "symbolize/locations.h"

#define ROUND_INTERVAL_NS (200 * NS_PER_MS)

struct pending_location {
	location_id id;
	struct symbol_query query;
	bool has_final_answer;
};

/* The locations in one file that have no final answer. The segment holds the reference to the file. */
struct pending_file {
	struct code_file *key;
	/* The locations to ask about next, and those that the symbolizer has postponed or answered provisionally. */
	ARRAY(struct pending_location) fresh;
	ARRAY(struct pending_location) waiting;
};

struct symbolization {
	struct sink *sink;
	struct segment *segment;
	struct native_symbolizers symbolizers;
	MAP(struct pending_file) pending;
};

/* The context of one batch. `locations` are in the order of its queries. */
struct asked_locations {
	struct symbolization *symbolization;
	const struct code_file *file;
	ARRAY(struct pending_location) locations;
};

static void resolve_nothing(__attribute__((unused)) struct symbolizer *symbolizer, const struct symbol_batch *batch)
{
	for (size_t i = 0; i < arrlenu(batch->queries); i++)
		batch->receive(batch->context, i, &(struct symbol_answer){ .lacks_symbols = true });
}

static struct symbolizer *choose_symbolizer(const struct symbolization *symbolization, struct code_file *file)
{
	static const struct symbolizer_type no_symbols_type = { .resolve = resolve_nothing };
	static struct symbolizer no_symbols = { &no_symbols_type };
	if (file->binary)
		return symbolization->symbolizers.elf;
	if (file->kind == MODULE_KERNEL)
		return symbolization->symbolizers.kernel;
	return file_state_of(file)->symbolizer ?: &no_symbols;
}

/* Why a file lacks symbols, or NULL if it is stripped, or if its symbolizer gives the reason in give_up(). */
static const char *find_problem(const struct code_file *file)
{
	if (file->problem)
		return file->problem;
	if (file->is_unread)
		return "it was not open yet when these stacks were taken (copy it to a local disk)";
	if (file->binary && !binary_is_intact(file->binary))
		return *binary_build_id(file->binary)
		               ? "it was overwritten or truncated during the recording (read this recording with "
		                 "--debug-dir DIR, where DIR has the old build)"
		               : "it was overwritten or truncated during the recording (replace files with mv, not cp)";
	if (file->kind == MODULE_JIT && strcmp(file->path, "[unmapped]") == 0)
		return "spperf knew of no code at these addresses, because it had lost or could not read the "
		       "process's mappings";
	if (file->kind == MODULE_JIT && !file->root)
		return "its process had ended, or spperf may not examine that process, so no perf map was looked for";
	return NULL;
}

/* `problem` may be NULL. The caller holds the sink's lock. */
static void store_problem(const struct symbolization *symbolization, location_id location, const char *problem)
{
	struct catalog *catalog = symbolization->segment->catalog;
	if (problem)
		catalog_set_module_problem(catalog, catalog_location(catalog, location)->module,
		                           catalog_add_string(catalog, problem));
}

static void store_answer(void *context, size_t index, const struct symbol_answer *answer)
{
	const struct asked_locations *asked = context;
	struct pending_location *location = &asked->locations[index];
	struct sink *sink = asked->symbolization->sink;
	const char *problem = answer->lacks_symbols ? find_problem(asked->file) : NULL;
	LOCK_SCOPE(&sink->lock);
	location_store_answer(asked->symbolization->segment->catalog, location->id, answer);
	store_problem(asked->symbolization, location->id, problem);
	/* Readers fold a runtime's own frames away, so its symbols are seldom missed. `spperf info` lists it. */
	if (answer->lacks_symbols && !asked->file->language)
		sink_list_unnamed_module(sink, asked->file->path);
	sink->symbolized_location_count += !location->query.is_repeat;
	location->query.is_repeat = true;
	location->has_final_answer = !answer->is_provisional;
}

static int compare_addresses(const void *left_location, const void *right_location)
{
	const struct pending_location *left = left_location, *right = right_location;
	return COMPARE(left->query.address, right->query.address);
}

/* Asks about the file's fresh locations, and moves those that get no final answer to the waiting ones. */
static void ask(struct symbolization *symbolization, struct symbolizer *symbolizer, struct pending_file *file,
                bool is_last_chance)
{
	AUTO_ARRAY(struct pending_location) locations = TAKE(file->fresh);
	if (!locations)
		return;
	/* Neighbouring addresses share the debug information that is read for the first of them. */
	ARRAY_SORT(locations, compare_addresses);
	AUTO_ARRAY(struct symbol_query) queries = NULL;
	FOR_EACH(location, locations)
		arrput(queries, location->query);
	struct asked_locations asked = { symbolization, file->key, locations };
	symbolizer->type->resolve(symbolizer,
	                          &(struct symbol_batch){ file->key, queries, is_last_chance, store_answer, &asked });
	FOR_EACH(location, locations)
		if (!location->has_final_answer)
			arrput(file->waiting, *location);
}

/* Makes the waiting locations fresh again, if the symbolizer may have answers for them now. */
static bool prepare_retry(struct symbolizer *symbolizer, struct pending_file *file, bool is_last_chance)
{
	if (!file->waiting || !symbolizer->type->should_retry ||
	    !symbolizer->type->should_retry(symbolizer, file->key, is_last_chance))
		return false;
	FOR_EACH(location, file->waiting)
		arrput(file->fresh, *location);
	arrfree(file->waiting);
	return true;
}

static void symbolize_file(struct symbolization *symbolization, struct pending_file *file, bool is_last_chance)
{
	struct symbolizer *symbolizer = choose_symbolizer(symbolization, file->key);
	bool has_retried = prepare_retry(symbolizer, file, is_last_chance);
	ask(symbolization, symbolizer, file, is_last_chance);
	if (is_last_chance && !has_retried && prepare_retry(symbolizer, file, true))
		ask(symbolization, symbolizer, file, true);
}

static void sweep(struct sink *sink, struct symbolizer *symbolizer)
{
	struct notices notices = { 0 };
	if (symbolizer->type->sweep)
		symbolizer->type->sweep(symbolizer, &notices);
	sink_take_notices(sink, &notices);
}

/* A location that never got an answer has no frame, and readers show it as `module+0xOFFSET`. */
static void give_up(struct symbolization *symbolization, const struct pending_file *pending)
{
	struct code_file *file = pending->key;
	struct symbolizer *symbolizer = choose_symbolizer(symbolization, file);
	struct notices notices = { 0 };
	bool lacks_symbols = symbolizer->type->give_up && symbolizer->type->give_up(symbolizer, file, &notices);
	AUTO_FREE char *problem = notices.lines ? copy_string(notices.lines[0]) : NULL;
	sink_take_notices(symbolization->sink, &notices);
	LOCK_SCOPE(&symbolization->sink->lock);
	store_problem(symbolization, pending->waiting[0].id, problem);
	if (lacks_symbols)
		sink_list_unnamed_module(symbolization->sink, file->path);
}

/* Waits for the next round, and takes the segment's new locations. Returns whether they are its last. */
static bool take_new_locations(struct symbolization *symbolization)
{
	struct sink *sink = symbolization->sink;
	struct segment *segment = symbolization->segment;
	LOCK_SCOPE(&sink->lock);
	if (!segment->is_closed)
		sink_wait(sink, monotonic_ns() + ROUND_INTERVAL_NS);
	FOR_EACH(unnamed, segment->unnamed) {
		const struct location *location = catalog_location(segment->catalog, unnamed->location);
		struct pending_location pending = { .id = unnamed->location,
			                            .query = { location->address, location->generation, false } };
		struct pending_file *file = map_find_or_add(symbolization->pending, unnamed->file);
		arrput(file->fresh, pending);
	}
	ARRAY_CLEAR(segment->unnamed);
	return segment->is_closed;
}

static void symbolize_segment(struct symbolization *symbolization)
{
	for (bool is_last_chance = false; !is_last_chance;) {
		is_last_chance = take_new_locations(symbolization);
		/* Once memory has run out, the reserve is kept for ending the recording. */
		FOR_EACH(file, symbolization->pending)
			if (!memory_ran_out())
				symbolize_file(symbolization, file, is_last_chance);
		sweep(symbolization->sink, symbolization->symbolizers.elf);
		sweep(symbolization->sink, symbolization->symbolizers.kernel);
		FOR_EACH(file, symbolization->pending)
			if (file->key->kind == MODULE_JIT)
				sweep(symbolization->sink, choose_symbolizer(symbolization, file->key));
	}
	FOR_EACH(file, symbolization->pending) {
		if (file->waiting && !memory_ran_out())
			give_up(symbolization, file);
		arrfree(file->fresh);
		arrfree(file->waiting);
	}
	map_free(symbolization->pending);
}

void symbolization_run(struct sink *sink, struct segment *first, struct native_symbolizers symbolizers)
{
	struct symbolization symbolization = { .sink = sink, .segment = first, .symbolizers = symbolizers };
	while (symbolization.segment) {
		symbolize_segment(&symbolization);
		LOCK_SCOPE(&sink->lock);
		symbolization.segment->is_symbolized = true;
		symbolization.segment = symbolization.segment->next;
		pthread_cond_broadcast(&sink->changed);
	}
}
