#include "runtime/python/method_names.h"

#include "base/cleanup.h"
#include "runtime/python/string_objects.h"

#define DICTIONARY_ITEM_LIMIT 4096
/* Of the classes in a module, and in those classes. */
#define CLASS_LIMIT 512

/* How many words of an object are read. They hold a function's code, and the functions of a wrapper. */
#define HEAD_WORDS 7
#define WORD(offset) ((offset) / sizeof(uint64_t))

struct address_entry {
	uint64_t key;
	uint64_t value;
};

enum value_kind {
	VALUE_OTHER = 1,
	VALUE_CLASS,
	VALUE_FUNCTION,
	/* A static method or a class method. Its function follows the object's header. */
	VALUE_WRAPPER,
	/* Its getter and its setter follow the object's header. */
	VALUE_PROPERTY,
};

struct object_head {
	uint64_t words[HEAD_WORDS];
};

/* The start of a PyDictKeysObject. A hash table of `size` indexes follows, and then the items. */
struct dictionary_keys {
	uint64_t references;
	uint64_t size;
	uint64_t unused[2];
	uint64_t item_count;
};

struct dictionary_item {
	uint64_t hash;
	uint64_t key;
	uint64_t value;
};

static enum value_kind read_kind(const struct method_names *methods, uint64_t type)
{
	if (runtime_read_word(methods->host, type + PYTHON_TYPE_FLAGS) & PYTHON_TYPE_IS_METACLASS)
		return VALUE_CLASS;
	char name[sizeof("staticmethod") + 1] = "";
	runtime_read(methods->host, runtime_read_word(methods->host, type + methods->layout->type_name), name,
	             sizeof(name) - 1);
	if (strcmp(name, "function") == 0)
		return VALUE_FUNCTION;
	if (strcmp(name, "staticmethod") == 0 || strcmp(name, "classmethod") == 0)
		return VALUE_WRAPPER;
	return strcmp(name, "property") == 0 ? VALUE_PROPERTY : VALUE_OTHER;
}

static enum value_kind kind_of(struct method_names *methods, const struct object_head *head)
{
	uint64_t type = head->words[WORD(methods->layout->object_type) % HEAD_WORDS];
	struct address_entry *entry = map_find_or_add(methods->types, type);
	return entry->value = entry->value ?: read_kind(methods, type);
}

static ARRAY(uint64_t) read_values(const struct method_names *methods, uint64_t dictionary)
{
	uint64_t address = runtime_read_word(methods->host, dictionary + PYTHON_DICTIONARY_KEYS);
	struct dictionary_keys keys;
	if (!runtime_read(methods->host, address, &keys, sizeof(keys)) || keys.item_count > DICTIONARY_ITEM_LIMIT)
		return NULL;
	uint64_t index_bytes = keys.size <= UINT8_MAX ? 1 : keys.size <= UINT16_MAX ? 2 : 4;
	AUTO_FREE struct dictionary_item *items = NEW_ARRAY(struct dictionary_item, keys.item_count + 1);
	runtime_read(methods->host, address + sizeof(keys) + keys.size * index_bytes, items,
	             keys.item_count * sizeof(*items));
	ARRAY(uint64_t) values = NULL;
	for (size_t i = 0; i < keys.item_count; i++)
		if (items[i].value)
			arrput(values, items[i].value);
	return values;
}

/* The caller frees the result. */
static struct object_head *read_heads(const struct method_names *methods, ARRAY(uint64_t) objects)
{
	struct object_head *heads = NEW_ARRAY(struct object_head, arrlenu(objects) + 1);
	AUTO_FREE struct memory_range *ranges = NEW_ARRAY(struct memory_range, arrlenu(objects) + 1);
	for (size_t i = 0; i < arrlenu(objects); i++)
		ranges[i] =
			(struct memory_range){ .address = objects[i], .to = &heads[i], .size_bytes = sizeof(*heads) };
	runtime_read_ranges(methods->host, ranges, arrlenu(objects));
	return heads;
}

/* Notes the functions among the objects, and adds the classes to `*classes`. Returns the functions of the wrappers. */
static ARRAY(uint64_t) sort_objects(struct method_names *methods, ARRAY(uint64_t) objects, ARRAY(uint64_t) *classes)
{
	AUTO_FREE struct object_head *heads = read_heads(methods, objects);
	ARRAY(uint64_t) wrapped = NULL;
	for (size_t i = 0; i < arrlenu(objects); i++) {
		const uint64_t *words = heads[i].words;
		enum value_kind kind = kind_of(methods, &heads[i]);
		if (kind == VALUE_FUNCTION)
			map_put(methods->functions, words[WORD(methods->layout->function_code) % HEAD_WORDS],
			        objects[i]);
		if (kind == VALUE_CLASS && arrlen(*classes) < CLASS_LIMIT)
			arrput(*classes, objects[i]);
		if (kind == VALUE_WRAPPER || kind == VALUE_PROPERTY)
			arrput(wrapped, words[2]);
		if (kind == VALUE_PROPERTY && words[3])
			arrput(wrapped, words[3]);
	}
	return wrapped;
}

static void search_dictionary(struct method_names *methods, uint64_t dictionary, ARRAY(uint64_t) *classes)
{
	AUTO_ARRAY(uint64_t) values = read_values(methods, dictionary);
	AUTO_ARRAY(uint64_t) wrapped = sort_objects(methods, values, classes);
	ARRAY(uint64_t) wrapped_twice = sort_objects(methods, wrapped, classes);
	arrfree(wrapped_twice);
}

/* Searches a dictionary, unless that has been done while it had the same number of items. */
static void search_if_changed(struct method_names *methods, uint64_t dictionary, ARRAY(uint64_t) *classes)
{
	uint64_t item_count = runtime_read_word(methods->host, dictionary + PYTHON_DICTIONARY_USED);
	if (map_get(methods->dictionaries, dictionary) == item_count)
		return;
	map_put(methods->dictionaries, dictionary, item_count);
	search_dictionary(methods, dictionary, classes);
}

static void search_module(struct method_names *methods, uint64_t globals)
{
	AUTO_ARRAY(uint64_t) classes = NULL;
	search_if_changed(methods, globals, &classes);
	for (size_t i = 0; i < arrlenu(classes); i++)
		search_if_changed(methods, runtime_read_word(methods->host, classes[i] + PYTHON_TYPE_DICTIONARY),
		                  &classes);
}

/* A decorator may have given its wrapper the qualified name of another function. */
static bool is_qualified_form(const char *qualified, const char *name)
{
	const char *dot = strrchr(qualified, '.');
	return dot && strcmp(dot + 1, name) == 0;
}

char *method_names_find(struct method_names *methods, uint64_t globals, uint64_t code, const char *name)
{
	/* Such as <module> and <listcomp>. */
	if (name[0] == '<')
		return NULL;
	search_module(methods, globals);
	struct runtime_host *host = methods->host;
	const struct python_layout *layout = methods->layout;
	uint64_t function = map_get(methods->functions, code);
	struct python_data data;
	if (!function || runtime_read_word(host, function + layout->function_code) != code ||
	    !python_read_string(host, layout, runtime_read_word(host, function + layout->function_name), &data))
		return NULL;
	AUTO_FREE char *qualified = python_data_text(&data);
	free(data.bytes);
	return is_qualified_form(qualified, name) ? TAKE(qualified) : NULL;
}

size_t method_names_memory_bytes(const struct method_names *methods)
{
	/* The indexes take about as much as the entries. */
	return 2 * sizeof(struct address_entry) *
	       (arrcap(methods->dictionaries) + arrcap(methods->functions) + arrcap(methods->types));
}

void method_names_deinit(struct method_names *methods)
{
	map_free(methods->dictionaries);
	map_free(methods->functions);
	map_free(methods->types);
}
