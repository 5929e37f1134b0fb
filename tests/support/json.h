/*
 * Reading JSON in a test. A path is keys and array indexes joined by dots, such as "functions.0.name"; "" is the value
 * itself. A missing value, or one of another type, fails the test.
 */
#pragma once

#include <yajl/yajl_tree.h>

#include "tests/support/testing.h"

/* Fails unless the text is one JSON value in valid UTF-8. The result lives until the program ends. */
yajl_val json_parse(const char *text);
yajl_val json_parse_file(const char *path);

/* The value at `path`, or NULL if there is none. Unlike the functions below, this does not fail the test. */
yajl_val json_lookup(yajl_val value, const char *path);

yajl_val json_at(yajl_val value, const char *path);
const char *json_text_at(yajl_val value, const char *path);
double json_number_at(yajl_val value, const char *path);
int64_t json_integer_at(yajl_val value, const char *path);
bool json_bool_at(yajl_val value, const char *path);

/* The length of the array at `path`. */
size_t json_length_at(yajl_val value, const char *path);
yajl_val json_item(yajl_val array, size_t index);

/* The first object in the array at `path` whose `key` is the string `text`, or NULL. */
yajl_val json_find(yajl_val value, const char *path, const char *key, const char *text);

/* Sets `item` to each element of the array at `path` in turn. */
#define JSON_FOR_EACH(item, value, path)                                                                               \
	for (yajl_val item##_array = json_at(value, path), (item) = NULL; item##_array; item##_array = NULL)           \
		for (size_t item##_index = 0; item##_index < json_length_at(item##_array, "") &&                       \
		                              ((item) = json_item(item##_array, item##_index));                        \
		     item##_index++)
