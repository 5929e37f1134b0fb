#include "capture/bpf/reduced_btf.h"

#include <string.h>

#include "base/map.h"

struct wanted_name {
	char *key;
};

struct copied_type {
	/* The ids of the type in the kernel's BTF, and in the reduced BTF. */
	uint32_t key, value;
};

struct reduction {
	const struct btf *kernel;
	struct btf *reduced;
	MAP(struct copied_type) copies;
	bool has_failed;
};

/* The name of a type at which a relocation can start, or NULL for any other type. */
static const char *root_name(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	bool can_be_root = btf_is_composite(type) || btf_is_typedef(type) || btf_is_any_enum(type);
	return can_be_root && type->name_off ? btf__name_by_offset(btf, type->name_off) : NULL;
}

/* Returns the name that libbpf compares, which lacks a suffix like that of `task_struct___old`. The caller frees it. */
static char *copy_without_flavor(const char *name)
{
	char *copy = copy_string(name), *flavor = NULL;
	for (char *at = copy; (at = strstr(at, "___")); at++) {
		if (at > copy && at[-1] != '_' && at[3] && at[3] != '_')
			flavor = at;
	}
	if (flavor)
		*flavor = '\0';
	return copy;
}

static bool is_wanted(MAP(struct wanted_name) wanted, const char *name)
{
	AUTO_FREE char *plain = strstr(name, "___") ? copy_without_flavor(name) : NULL;
	return map_contains(wanted, plain ?: name);
}

/* The type's number-th reference to another type, or NULL after the last. A pointer's target is not among them. */
static __u32 *reference_at(struct btf_type *type, size_t number)
{
	if (btf_is_composite(type))
		return number < btf_vlen(type) ? &btf_members(type)[number].type : NULL;
	if (btf_is_array(type))
		return number == 0 ? &btf_array(type)->type : number == 1 ? &btf_array(type)->index_type : NULL;
	return number == 0 && (btf_is_mod(type) || btf_is_typedef(type)) ? &type->type : NULL;
}

/* libbpf offers no other way to change a type that it has added. Adding another type invalidates the result. */
static struct btf_type *changeable_type(struct btf *btf, uint32_t id)
{
	return (struct btf_type *)btf__type_by_id(btf, id);
}

/* Copies a type with all that it contains, and returns the id of the copy. The id 0 stands for void. */
static uint32_t copy_type(struct reduction *reduction, uint32_t id)
{
	uint32_t known = map_get(reduction->copies, id);
	if (known || !id)
		return known;
	const struct btf_type *type = btf__type_by_id(reduction->kernel, id);
	int copy = !type              ? -1
	           : btf_is_ptr(type) ? btf__add_ptr(reduction->reduced, 0)
	                              : btf__add_type(reduction->reduced, reduction->kernel, type);
	if (copy <= 0) {
		reduction->has_failed = true;
		return 0;
	}
	map_put(reduction->copies, id, copy);
	for (size_t i = 0; reference_at(changeable_type(reduction->reduced, copy), i); i++) {
		uint32_t contained = copy_type(reduction, *reference_at(changeable_type(reduction->reduced, copy), i));
		*reference_at(changeable_type(reduction->reduced, copy), i) = contained;
	}
	return copy;
}

struct btf *btf_reduce(const struct btf *kernel, const struct btf *programs)
{
	AUTO(btf__free) struct btf *reduced = btf__new_empty();
	if (!reduced)
		return NULL;
	MAP(struct wanted_name) wanted = NULL;
	for (uint32_t id = 1, count = btf__type_cnt(programs); id < count; id++) {
		const char *name = root_name(programs, id);
		if (name && !is_wanted(wanted, name))
			map_put_entry(wanted, (struct wanted_name){ copy_without_flavor(name) });
	}
	struct reduction reduction = { .kernel = kernel, .reduced = reduced };
	for (uint32_t id = 1, count = btf__type_cnt(kernel); id < count; id++) {
		const char *name = root_name(kernel, id);
		if (name && is_wanted(wanted, name))
			copy_type(&reduction, id);
	}
	map_free_with_keys(wanted);
	map_free(reduction.copies);
	return reduction.has_failed ? NULL : TAKE(reduced);
}
