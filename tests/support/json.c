#include "tests/support/json.h"

#include "base/memory.h"

/* Parsed trees stay reachable from here, so that the leak checker accepts them. */
static ARRAY(yajl_val) trees;

yajl_val json_parse(const char *text)
{
	char problem[256] = "";
	yajl_val tree = yajl_tree_parse(text, problem, sizeof(problem));
	if (!tree)
		fail_msg("not JSON: %s\n%.500s", problem, text);
	arrput(trees, tree);
	return tree;
}

yajl_val json_parse_file(const char *path)
{
	return json_parse(read_whole_file(path, NULL));
}

static yajl_val child(yajl_val value, const char *step, size_t length)
{
	if (YAJL_IS_ARRAY(value)) {
		char *end;
		size_t index = strtoul(step, &end, 10);
		return end == step + length && index < value->u.array.len ? value->u.array.values[index] : NULL;
	}
	for (size_t i = 0; YAJL_IS_OBJECT(value) && i < value->u.object.len; i++)
		if (strncmp(value->u.object.keys[i], step, length) == 0 && !value->u.object.keys[i][length])
			return value->u.object.values[i];
	return NULL;
}

yajl_val json_lookup(yajl_val value, const char *path)
{
	while (value && *path) {
		size_t length = strcspn(path, ".");
		value = child(value, path, length);
		path += length + (path[length] == '.');
	}
	return value;
}

yajl_val json_at(yajl_val value, const char *path)
{
	yajl_val found = json_lookup(value, path);
	if (!found)
		fail_msg("the JSON has no \"%s\"", path);
	return found;
}

static yajl_val typed_at(yajl_val value, const char *path, yajl_type type, const char *type_name)
{
	yajl_val found = json_at(value, path);
	if (found->type != type)
		fail_msg("\"%s\" is not %s", path, type_name);
	return found;
}

const char *json_text_at(yajl_val value, const char *path)
{
	return typed_at(value, path, yajl_t_string, "a string")->u.string;
}

double json_number_at(yajl_val value, const char *path)
{
	return typed_at(value, path, yajl_t_number, "a number")->u.number.d;
}

int64_t json_integer_at(yajl_val value, const char *path)
{
	yajl_val found = json_at(value, path);
	if (!YAJL_IS_INTEGER(found))
		fail_msg("\"%s\" is not an integer", path);
	return found->u.number.i;
}

bool json_bool_at(yajl_val value, const char *path)
{
	yajl_val found = json_at(value, path);
	if (!YAJL_IS_TRUE(found) && !YAJL_IS_FALSE(found))
		fail_msg("\"%s\" is not true or false", path);
	return YAJL_IS_TRUE(found);
}

size_t json_length_at(yajl_val value, const char *path)
{
	return typed_at(value, path, yajl_t_array, "an array")->u.array.len;
}

yajl_val json_item(yajl_val array, size_t index)
{
	assert_true(index < json_length_at(array, ""));
	return array->u.array.values[index];
}

yajl_val json_find(yajl_val value, const char *path, const char *key, const char *text)
{
	JSON_FOR_EACH(item, value, path) {
		yajl_val field = json_lookup(item, key);
		if (YAJL_IS_STRING(field) && strcmp(field->u.string, text) == 0)
			return item;
	}
	return NULL;
}
