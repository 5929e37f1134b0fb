/* Turns the JVM's internal names into those of the Java language. The caller frees each result. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * `java/util/Map$Entry` gives `java.util.Map$Entry`, and `[I` gives `int[]`. The address or serial number in the name
 * of a generated class is left out, so that the name is the same in every run.
 */
char *java_class_name(const char *internal_name);

/* Whether the class is hidden, which lets the JVM unload it while its loader lives. */
bool java_class_is_hidden(const char *internal_name);

/* `(I[Ljava/lang/String;)V` gives `(int, java.lang.String[])`. NULL if the text is no method descriptor. */
char *java_parameters(const char *descriptor);

/* `com/example/Shop$Cart` and `Shop.java` give `com/example/Shop.java`. */
char *java_source_path(const char *internal_name, const char *file_name);

/* Converts the contents of a java.lang.String, which are Latin-1 or UTF-16, to UTF-8. */
char *java_string_text(const uint8_t *bytes, size_t size_bytes, bool is_utf16);
