/*
 * Reads the JVM's symbols and classes, and objects in the Java heap. The collector may move an object at any moment,
 * so a caller checks afterwards that the reference which led to it is unchanged.
 */
#pragma once

#include "runtime/hotspot/vm.h"

/* The caller frees the texts that these return. They return NULL if there is no plausible symbol. */
char *vm_read_symbol(struct vm *vm, uint64_t symbol);
char *vm_read_pool_symbol(struct vm *vm, uint64_t pool, uint64_t index);
/* The name is in the internal form, such as `java/lang/String`. */
char *vm_read_class_name(struct vm *vm, uint64_t class);

/* The offset of a field that the class itself declares, or 0. */
uint32_t vm_find_field(struct vm *vm, uint64_t class, const char *name);

/* The object that a reference outside the Java heap points to, or 0. */
uint64_t vm_read_root(struct vm *vm, uint64_t address);

/* The object that a field of another object points to, or 0. */
uint64_t vm_read_reference(struct vm *vm, uint64_t address);

uint64_t vm_read_object_class(struct vm *vm, uint64_t object);

/* Copies the start of a byte[], and returns how many bytes it copied, or -1 if the object is no such array. */
ptrdiff_t vm_read_byte_array(struct vm *vm, uint64_t array, uint8_t *bytes, size_t limit_bytes);
