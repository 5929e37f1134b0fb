#include "runtime/v8/heap.h"

enum {
	/*
	 * JavaScript's own objects have this type or a higher one. Their maps are ordinary objects, which may be freed.
	 */
	FIRST_MOVABLE_MAP_TYPE = 1024,
	ARRAY_LIMIT_BYTES = 8 << 20,
	NAME_LIMIT = 1024,

	/* The types of strings are sets of bits. */
	STRING_TYPE_END = 0x80,
	STRING_SHAPE_MASK = 7,
	STRING_IS_ONE_BYTE = 8,
	STRING_IS_UNCACHED = 0x10,
	STRING_CHARACTERS = 16,
	/* This ends the walk of a damaged string that contains itself. */
	STRING_PIECE_LIMIT = 20000,
	CHUNK_UNITS = 16384,
};

enum v8_string_shape {
	SHAPE_SEQUENTIAL = 0,
	SHAPE_CONCATENATED = 1,
	SHAPE_EXTERNAL = 2,
	SHAPE_SLICED = 3,
	SHAPE_THIN = 5,
};

void v8_heap_deinit(struct v8_heap *heap)
{
	map_free(heap->map_types);
}

uint64_t v8_read_field(struct v8_heap *heap, uint64_t object, int64_t offset)
{
	return v8_is_pointer(object) ? runtime_read_word(heap->host, v8_field_address(object, offset)) : 0;
}

/* Gives the map's own map too. */
static int read_map(struct v8_heap *heap, uint64_t map, uint64_t *meta_map)
{
	uint64_t words[2];
	if (!v8_is_pointer(map) || !runtime_read(heap->host, v8_field_address(map, 0), words, sizeof(words)))
		return V8_NO_TYPE;
	*meta_map = words[0];
	return (uint16_t)(words[1] >> 8 * (V8_MAP_INSTANCE_TYPE - sizeof(uint64_t)));
}

int v8_map_type(struct v8_heap *heap, uint64_t map)
{
	if (map_contains(heap->map_types, map))
		return map_get(heap->map_types, map);
	uint64_t meta_map = 0, ignored;
	int type = read_map(heap, map, &meta_map);
	if (type == V8_NO_TYPE || read_map(heap, meta_map, &ignored) != heap->layout.map_type)
		return V8_NO_TYPE;
	if (type < FIRST_MOVABLE_MAP_TYPE) {
		map_put(heap->map_types, map, type);
		heap->cached_bytes += 2 * sizeof(*heap->map_types);
	}
	return type;
}

int v8_type_of(struct v8_heap *heap, uint64_t object)
{
	return v8_map_type(heap, v8_read_field(heap, object, 0));
}

int v8_read_object(struct v8_heap *heap, uint64_t object, uint64_t *words, size_t count)
{
	memset(words, 0, count * sizeof(*words));
	if (v8_is_pointer(object))
		runtime_read(heap->host, v8_field_address(object, 0), words, count * sizeof(*words));
	return v8_map_type(heap, words[0]);
}

/* Returns the type of an array, or V8_NO_TYPE if its length is not plausible. */
static int read_array_header(struct v8_heap *heap, uint64_t object, size_t element_bytes, size_t *length)
{
	uint64_t words[2];
	int type = v8_read_object(heap, object, words, COUNT_OF(words));
	*length = words[1] >> 32;
	return v8_is_smi(words[1]) && *length <= ARRAY_LIMIT_BYTES / element_bytes ? type : V8_NO_TYPE;
}

bool v8_read_bytes(struct v8_heap *heap, uint64_t object, ARRAY(uint8_t) *bytes)
{
	const struct v8_layout *layout = &heap->layout;
	size_t length;
	int type = read_array_header(heap, object, 1, &length);
	bool is_bytecode = type == layout->bytecode_type;
	bool is_read = is_bytecode || type == layout->byte_array_type || type == layout->trusted_byte_array_type;
	ARRAY_CLEAR(*bytes);
	if (is_read && length)
		is_read = runtime_read(heap->host,
		                       v8_field_address(object, is_bytecode ? layout->bytecode_data : V8_ARRAY_DATA),
		                       arraddnptr(*bytes, length), length);
	if (!is_read)
		ARRAY_CLEAR(*bytes);
	return is_read;
}

bool v8_read_elements(struct v8_heap *heap, uint64_t object, ARRAY(uint64_t) *elements)
{
	size_t length;
	bool is_read = read_array_header(heap, object, sizeof(uint64_t), &length) >= STRING_TYPE_END;
	ARRAY_CLEAR(*elements);
	if (is_read && length)
		is_read = runtime_read(heap->host, v8_field_address(object, V8_ARRAY_DATA),
		                       arraddnptr(*elements, length), length * sizeof(uint64_t));
	if (!is_read)
		ARRAY_CLEAR(*elements);
	return is_read;
}

static bool is_string_type(int type)
{
	return type >= 0 && type < STRING_TYPE_END;
}

bool v8_is_string(struct v8_heap *heap, uint64_t object)
{
	return is_string_type(v8_type_of(heap, object));
}

/* The code units of `string` from `start` up to `end`. */
struct v8_string_piece {
	uint64_t string;
	size_t start, end;
};

struct v8_string_walk {
	struct v8_heap *heap;
	v8_text_receiver receive;
	void *context;
	/* The last one comes next. */
	ARRAY(struct v8_string_piece) pending;
};

/* Returns -1 if the object is no string. */
static int64_t read_string_length(struct v8_heap *heap, uint64_t string, int *type)
{
	uint64_t words[2];
	*type = v8_read_object(heap, string, words, COUNT_OF(words));
	return is_string_type(*type) ? (int64_t)(words[1] >> 32) : -1;
}

static bool visit_characters(struct v8_string_walk *walk, uint64_t address, int type, struct v8_string_piece piece)
{
	size_t unit_bytes = type & STRING_IS_ONE_BYTE ? 1 : 2;
	AUTO_FREE uint16_t *units = NEW_ARRAY(uint16_t, MIN(piece.end - piece.start, CHUNK_UNITS));
	for (size_t at = piece.start; at < piece.end; at += CHUNK_UNITS) {
		size_t count = MIN(piece.end - at, CHUNK_UNITS);
		if (!runtime_read(walk->heap->host, address + at * unit_bytes, units, count * unit_bytes))
			return false;
		for (size_t i = count; unit_bytes == 1 && i--;)
			units[i] = ((const uint8_t *)units)[i];
		walk->receive(walk->context, units, count);
	}
	return true;
}

/*
 * Only a virtual method knows where an uncached external string has its characters. All of Node's classes for such
 * strings store their address just before their length.
 */
static uint64_t find_uncached_characters(struct v8_heap *heap, uint64_t resource, uint64_t length)
{
	uint64_t words[6];
	runtime_read(heap->host, resource, words, sizeof(words));
	for (size_t i = 2; i < COUNT_OF(words); i++)
		if (words[i] == length)
			return words[i - 1];
	return 0;
}

static void add_piece(struct v8_string_walk *walk, uint64_t string, size_t start, size_t end)
{
	if (start < end)
		arrput(walk->pending, ((struct v8_string_piece){ string, start, end }));
}

static bool visit_piece(struct v8_string_walk *walk, struct v8_string_piece piece)
{
	struct v8_heap *heap = walk->heap;
	int type;
	int64_t length = read_string_length(heap, piece.string, &type);
	if (length < (int64_t)piece.end)
		return false;
	enum v8_string_shape shape = type & STRING_SHAPE_MASK;
	if (shape == SHAPE_SEQUENTIAL)
		return visit_characters(walk, v8_field_address(piece.string, STRING_CHARACTERS), type, piece);
	uint64_t first = v8_read_field(heap, piece.string, STRING_CHARACTERS);
	uint64_t second = v8_read_field(heap, piece.string, STRING_CHARACTERS + sizeof(uint64_t));
	switch (shape) {
	case SHAPE_EXTERNAL:
		if (type & STRING_IS_UNCACHED)
			second = find_uncached_characters(heap, first, (uint64_t)length);
		return visit_characters(walk, second, type, piece);
	case SHAPE_THIN:
		add_piece(walk, first, piece.start, piece.end);
		return true;
	case SHAPE_SLICED:
		add_piece(walk, first, piece.start + (second >> 32), piece.end + (second >> 32));
		return v8_is_smi(second);
	case SHAPE_CONCATENATED:
		length = read_string_length(heap, first, &type);
		if (length < 0)
			return false;
		size_t split = (size_t)length;
		add_piece(walk, second, MAX(piece.start, split) - split, MAX(piece.end, split) - split);
		add_piece(walk, first, piece.start, MIN(piece.end, split));
		return true;
	default:
		return false;
	}
}

bool v8_visit_string(struct v8_heap *heap, uint64_t string, size_t limit, v8_text_receiver receive, void *context)
{
	struct v8_string_walk walk = { heap, receive, context, NULL };
	int type;
	int64_t length = read_string_length(heap, string, &type);
	bool is_read = length >= 0;
	if (is_read)
		add_piece(&walk, string, 0, MIN((size_t)length, limit));
	for (size_t count = 0; is_read && arrlen(walk.pending); count++)
		is_read = count < STRING_PIECE_LIMIT && visit_piece(&walk, arrpop(walk.pending));
	arrfree(walk.pending);
	return is_read;
}

static void append_units(void *context, const uint16_t *units, size_t count)
{
	ARRAY(uint16_t) *all = context;
	memcpy(arraddnptr(*all, count), units, count * sizeof(*units));
}

static char *append_utf8(char *to, uint32_t character)
{
	static const uint8_t first_bits[] = { 0, 0xc0, 0xe0, 0xf0 };
	int extra_bytes = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	*to++ = (char)(first_bits[extra_bytes] | character >> 6 * extra_bytes);
	while (extra_bytes--)
		*to++ = (char)(0x80 | (character >> 6 * extra_bytes & 0x3f));
	return to;
}

char *v8_read_string(struct v8_heap *heap, uint64_t string)
{
	const uint32_t replacement_character = 0xfffd;
	AUTO_ARRAY(uint16_t) units = NULL;
	if (!v8_visit_string(heap, string, NAME_LIMIT, append_units, &units))
		return NULL;
	char *text = NEW_ARRAY(char, 3 * arrlenu(units) + 1), *end = text;
	for (size_t i = 0; i < arrlenu(units); i++) {
		uint32_t character = units[i];
		if ((character & 0xfc00) == 0xd800 && i + 1 < arrlenu(units) && (units[i + 1] & 0xfc00) == 0xdc00)
			character = 0x10000 + ((character & 0x3ff) << 10 | (units[++i] & 0x3ff));
		else if (!character || (character & 0xf800) == 0xd800)
			character = replacement_character;
		end = append_utf8(end, character);
	}
	return text;
}
