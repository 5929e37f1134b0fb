#include "export/lanes.h"

#include "base/map.h"

struct lane_group {
	/* The pid in the upper 32 bits, and the span name's id in the lower. */
	uint64_t key;
	/* Both are indexed by lane number: the id of each lane, and a bitmap of the lanes that are in use. */
	ARRAY(uint32_t) ids;
	ARRAY(uint64_t) taken;
	/* All words of `taken` before this one are full. */
	size_t first_open_word;
};

struct lanes {
	ARRAY(struct async_lane) all;
	MAP(struct lane_group) groups;
};

struct lanes *lanes_create(void)
{
	return NEW(struct lanes);
}

void lanes_free(struct lanes *lanes)
{
	FOR_EACH(group, lanes->groups) {
		arrfree(group->ids);
		arrfree(group->taken);
	}
	map_free(lanes->groups);
	arrfree(lanes->all);
	free(lanes);
}

static struct lane_group *find_group(struct lanes *lanes, uint32_t pid, string_id name)
{
	return map_find_or_add(lanes->groups, (uint64_t)pid << 32 | name);
}

static uint32_t take_first_free(struct lane_group *group)
{
	size_t word = group->first_open_word;
	while (word < arrlenu(group->taken) && group->taken[word] == UINT64_MAX)
		word++;
	if (word == arrlenu(group->taken))
		arrput(group->taken, 0);
	group->first_open_word = word;
	unsigned bit = (unsigned)__builtin_ctzll(~group->taken[word]);
	group->taken[word] |= UINT64_C(1) << bit;
	return (uint32_t)(word * 64 + bit);
}

uint32_t lanes_enter(struct lanes *lanes, struct span *span, uint32_t pid)
{
	if (span->parent)
		return span->note = span->parent->note;

	struct lane_group *group = find_group(lanes, pid, span->name);
	struct async_lane lane = { .name = span->name, .pid = pid, .number = take_first_free(group) };
	if (lane.number == arrlenu(group->ids)) {
		arrput(group->ids, (uint32_t)arrlenu(lanes->all));
		arrput(lanes->all, lane);
	}
	return span->note = group->ids[lane.number];
}

uint32_t lanes_leave(struct lanes *lanes, const struct span *span)
{
	if (!span->parent) {
		struct async_lane lane = lanes->all[span->note];
		struct lane_group *group = find_group(lanes, lane.pid, lane.name);
		group->taken[lane.number / 64] &= ~(UINT64_C(1) << lane.number % 64);
		group->first_open_word = MIN(group->first_open_word, lane.number / 64);
	}
	return span->note;
}

struct async_lane lanes_at(const struct lanes *lanes, uint32_t id)
{
	return lanes->all[id];
}
