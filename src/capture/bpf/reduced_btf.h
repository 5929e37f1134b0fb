/*
 * Reduces the kernel's BTF to the types that the BPF programs use. libbpf searches all of the kernel's types, well over
 * 100,000, once for each struct that it relocates (CO-RE). Searching the reduced BTF instead takes almost no time.
 */
#pragma once

#include <bpf/btf.h>

#include "base/cleanup.h"

DEFINE_CLEANUP(struct btf *, btf__free)

/*
 * Returns the structs, unions, enums and typedefs of `kernel` that share a name with one in `programs`, and the types
 * that those contain by value. Returns NULL on failure.
 *
 * All pointers become `void *`, and all types get new ids. The result therefore serves relocations of fields, sizes
 * and enum values, but not bpf_core_type_id_kernel() or bpf_core_type_matches().
 */
struct btf *btf_reduce(const struct btf *kernel, const struct btf *programs);
