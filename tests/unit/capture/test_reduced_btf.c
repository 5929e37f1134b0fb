#include "capture/bpf/reduced_btf.h"
#include "tests/support/testing.h"

/*
 * struct unrelated { long a; };
 * struct inner { long padding; const long values[3]; };
 * struct task { struct unrelated *other; struct inner inner; long flag : 1; };
 */
static struct btf *make_kernel_types(void)
{
	struct btf *btf = btf__new_empty();
	int number = btf__add_int(btf, "long", 8, BTF_INT_SIGNED);
	int unrelated = btf__add_struct(btf, "unrelated", 8);
	btf__add_field(btf, "a", number, 0, 0);
	int pointer = btf__add_ptr(btf, unrelated),
	    values = btf__add_array(btf, number, btf__add_const(btf, number), 3);
	int inner = btf__add_struct(btf, "inner", 32);
	btf__add_field(btf, "padding", number, 0, 0);
	btf__add_field(btf, "values", values, 64, 0);
	btf__add_struct(btf, "task", 48);
	btf__add_field(btf, "other", pointer, 0, 0);
	btf__add_field(btf, "inner", inner, 64, 0);
	btf__add_field(btf, "flag", number, 323, 1);
	return btf;
}

static struct btf *reduce_for(const char *struct_name)
{
	AUTO(btf__free) struct btf *kernel = make_kernel_types();
	AUTO(btf__free) struct btf *programs = btf__new_empty();
	btf__add_struct(programs, struct_name, 0);
	struct btf *reduced = btf_reduce(kernel, programs);
	assert_non_null(reduced);
	return reduced;
}

TEST(a_used_struct_keeps_its_layout_and_what_it_contains)
{
	AUTO(btf__free) struct btf *btf = reduce_for("task");
	const struct btf_type *task = btf__type_by_id(btf, btf__find_by_name(btf, "task"));
	assert_int_equal(task->size, 48);
	assert_true(btf_is_ptr(btf__type_by_id(btf, btf_members(task)[0].type)));
	assert_int_equal(btf_member_bit_offset(task, 2), 323);
	assert_int_equal(btf_member_bitfield_size(task, 2), 1);
	const struct btf_member *values = &btf_members(btf__type_by_id(btf, btf_members(task)[1].type))[1];
	assert_string_equal(btf__name_by_offset(btf, values->name_off), "values");
	assert_int_equal(values->offset, 64);
	assert_int_equal(btf__resolve_size(btf, values->type), 24);
	assert_true(btf__find_by_name(btf, "unrelated") < 0);
}

TEST(a_flavor_selects_the_struct_that_it_describes)
{
	AUTO(btf__free) struct btf *btf = reduce_for("inner___old");
	assert_true(btf__find_by_name(btf, "inner") > 0);
	assert_true(btf__find_by_name(btf, "task") < 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_used_struct_keeps_its_layout_and_what_it_contains),
		cmocka_unit_test(a_flavor_selects_the_struct_that_it_describes),
	};
	return RUN_TESTS(tests);
}
