#include "export/lanes.h"

#include "base/map.h"

struct track {
	/* The pid and the name. */
	uint64_t key;
	/* Arrays, by number: each lane's id, and one bit for each that is taken. */
	ARRAY(uint32_t) ids;
	ARRAY(uint64_t) taken;
	/* All words of `taken` before this one are full. */
	size_t first_open_word;
};

struct lanes {
	ARRAY(struct lane) all;
	MAP(struct track) tracks;
};

struct lanes *lanes_create(void)
{
	return NEW(struct lanes);
}

void lanes_free(struct lanes *lanes)
{
	for (ptrdiff_t i = 0; i < arrlen(lanes->tracks); i++) {
		arrfree(lanes->tracks[i].ids);
		arrfree(lanes->tracks[i].taken);
	}
	map_free(lanes->tracks);
	arrfree(lanes->all);
	free(lanes);
}

static struct track *find_track(struct lanes *lanes, uint32_t pid, string_id name)
{
	struct track track = { .key = (uint64_t)pid << 32 | name };
	if (!map_contains(lanes->tracks, track.key))
		map_put_entry(lanes->tracks, track);
	return map_find(lanes->tracks, track.key);
}

static uint32_t take_first_free(struct track *track)
{
	size_t word = track->first_open_word;
	while (word < arrlenu(track->taken) && track->taken[word] == UINT64_MAX)
		word++;
	if (word == arrlenu(track->taken))
		arrput(track->taken, 0);
	track->first_open_word = word;
	unsigned bit = (unsigned)__builtin_ctzll(~track->taken[word]);
	track->taken[word] |= UINT64_C(1) << bit;
	return (uint32_t)(word * 64 + bit);
}

uint32_t lanes_enter(struct lanes *lanes, struct span *span, uint32_t pid)
{
	if (span->parent)
		return span->note = span->parent->note;

	struct track *track = find_track(lanes, pid, span->name);
	struct lane lane = { .name = span->name, .pid = pid, .number = take_first_free(track) };
	if (lane.number == arrlenu(track->ids)) {
		arrput(track->ids, (uint32_t)arrlenu(lanes->all));
		arrput(lanes->all, lane);
	}
	return span->note = track->ids[lane.number];
}

uint32_t lanes_leave(struct lanes *lanes, const struct span *span)
{
	if (!span->parent) {
		struct lane lane = lanes->all[span->note];
		struct track *track = find_track(lanes, lane.pid, lane.name);
		track->taken[lane.number / 64] &= ~(UINT64_C(1) << lane.number % 64);
		track->first_open_word = MIN(track->first_open_word, lane.number / 64);
	}
	return span->note;
}

struct lane lanes_at(const struct lanes *lanes, uint32_t id)
{
	return lanes->all[id];
}
