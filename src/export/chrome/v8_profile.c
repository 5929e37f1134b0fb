#include "export/chrome/v8_profile.h"

#include "base/clock.h"
#include "base/map.h"

struct v8_profile_clock {
	/* The pid. */
	uint32_t key;
	/* The time of the process's latest sample, in microseconds. */
	int64_t value;
};

struct v8_defined_node {
	/* The pid in the upper 32 bits, and the node in the lower. */
	uint64_t key;
};

struct v8_profiles {
	struct json *json;
	const struct call_tree *tree;
	const struct catalog *catalog;
	MAP(struct v8_profile_clock) clocks;
	MAP(struct v8_defined_node) defined;
};

struct v8_profiles *v8_profiles_create(struct json *json, const struct call_tree *tree, const struct catalog *catalog)
{
	struct v8_profiles *profiles = NEW(struct v8_profiles);
	*profiles = (struct v8_profiles){ .json = json, .tree = tree, .catalog = catalog };
	return profiles;
}

void v8_profiles_free(struct v8_profiles *profiles)
{
	map_free(profiles->clocks);
	map_free(profiles->defined);
	free(profiles);
}

bool v8_profile_has_started(const struct v8_profiles *profiles, uint32_t pid)
{
	return map_contains(profiles->clocks, pid);
}

void v8_profile_write_start(struct v8_profiles *profiles, uint32_t pid)
{
	map_put(profiles->clocks, pid, 0);
	json_begin_object(profiles->json, "data");
	json_unsigned(profiles->json, "startTime", 0);
	json_end_object(profiles->json);
}

static void write_node(const struct v8_profiles *profiles, uint32_t id)
{
	struct json *json = profiles->json;
	const struct call_node *node = call_tree_node(profiles->tree, id);
	json_begin_object(json, NULL);
	json_unsigned(json, "id", id);
	if (node->parent)
		json_unsigned(json, "parent", node->parent);
	json_begin_object(json, "callFrame");
	json_string(json, "functionName", catalog_string(profiles->catalog, node->name));
	json_end_object(json);
	json_end_object(json);
}

/* Perfetto needs each node's parent to be defined before the node. */
static void write_new_nodes(struct v8_profiles *profiles, uint32_t pid, uint32_t leaf)
{
	AUTO_ARRAY(uint32_t) missing = NULL;
	for (uint32_t node = leaf; node; node = call_tree_node(profiles->tree, node)->parent) {
		uint64_t key = (uint64_t)pid << 32 | node;
		if (map_contains(profiles->defined, key))
			break;
		map_put_entry(profiles->defined, (struct v8_defined_node){ key });
		arrput(missing, node);
	}
	if (!missing)
		return;
	json_begin_array(profiles->json, "nodes");
	while (arrlen(missing))
		write_node(profiles, arrpop(missing));
	json_end_array(profiles->json);
}

void v8_profile_write_sample(struct v8_profiles *profiles, uint32_t pid, uint32_t node, uint64_t time_ns)
{
	struct json *json = profiles->json;
	json_begin_object(json, "data");
	json_begin_object(json, "cpuProfile");
	write_new_nodes(profiles, pid, node);
	json_begin_array(json, "samples");
	json_unsigned(json, NULL, node);
	json_end_array(json);
	json_end_object(json);

	int64_t time_us = (int64_t)(time_ns / NS_PER_US);
	json_begin_array(json, "timeDeltas");
	json_signed(json, NULL, time_us - map_get(profiles->clocks, pid));
	json_end_array(json);
	json_end_object(json);
	map_put(profiles->clocks, pid, time_us);
}
