#include "analysis/explain/roots.h"

#include <math.h>

#include "analysis/explain/hits.h"
#include "analysis/explain/related_causes.h"
#include "analysis/explain/root_search.h"

/* A root with this share of a cause's excess is taken for all of it, unless another root stands out too. */
#define WHOLE_SHARE 0.85

/* If no root stands out, the likeliest is still shown, as rough, if it has this share of the excess on the path. */
#define LIKELY_SHARE 0.5

/* A cause is said to be about one request or call if that has this share of its time. */
#define SAME_TAG_SHARE 0.8

/* The most groups of holders that a lock cause lists. */
#define HOLDER_LIMIT 3

struct cause_splitter {
	const struct contrast *contrast;
	double slowdown;
	/* For the stacks of the hops, which must not be added to the contrast's finished tree. */
	struct call_tree *tree;
	ARRAY(struct cause) causes;
};

/* The chain with the example from the longest wait, among those that take the commonest way. NULL if there is none. */
static const struct wait_chain *choose_chain(const struct contrast *contrast, ARRAY(const uint32_t) chains)
{
	MAP(struct chain_group) by_hops = NULL;
	FOR_EACH(chain, chains)
		chain_groups_add(&by_hops, contrast->chains[*chain].key.all_hops, *chain,
		                 chain_slow_weight(contrast, *chain, true));
	const struct wait_chain *best = NULL;
	FOR_EACH(chain, by_hops ? chain_groups_heaviest(by_hops)->chains : NULL) {
		const struct wait_chain *other = &contrast->chains[*chain];
		best = !best || other->example.wait_ns > best->example.wait_ns ? other : best;
	}
	chain_groups_free(by_hops);
	return best;
}

/* What the threads that the first hop waited for were doing, or what the roots were. */
static ARRAY(struct stack_group) summarize(const struct contrast *contrast, ARRAY(const uint32_t) chains, bool of_roots)
{
	ARRAY(struct stack_group) groups = NULL;
	for (int any = 0; any < 2 && !groups; any++) {
		struct stack_set set = { 0 };
		FOR_EACH(chain, chains) {
			const struct chain_key *key = &contrast->chains[*chain].key;
			struct stack_observation root = { key->root_node, key->awaited.thread_name,
				                          key->root_activity };
			if (key->awaited.thread_name)
				stack_set_add(&set, of_roots ? root : key->awaited,
				              round_weight(chain_slow_weight(contrast, *chain, any)));
		}
		groups = stack_set_groups(&set, contrast->tree, contrast->catalog, GROUP_BY_SUBTREE, HOLDER_LIMIT);
		stack_set_deinit(&set);
	}
	return groups;
}

static struct call_path path_of_stack(const struct cause_splitter *splitter, stack_id stack)
{
	struct call_path path = call_path_of_node(splitter->tree, splitter->contrast->catalog,
	                                          call_tree_stack(splitter->tree, CALL_TREE_ROOT, stack));
	path.own.line = call_path_own_line(&path, splitter->contrast->catalog, stack);
	return path;
}

/* Gives a cause a copy of the hops. The first has the cause's own call path. */
static void add_hops(const struct cause_splitter *splitter, struct cause *cause, const struct path_hop *hops,
                     size_t count)
{
	for (const struct path_hop *hop = hops; hop < hops + count; hop++) {
		struct cause_hop added = { .hop = path_hop_copy(hop),
			                   .path = cause->hops ? path_of_stack(splitter, hop->stack)
			                                       : call_path_copy(&cause->path),
			                   .is_remainder = !cause->hops && cause->is_remainder,
			                   .last_path = path_of_stack(splitter, hop->last_stack),
			                   .cpu_holder_path = path_of_stack(splitter, hop->cpu_holder_stack) };
		arrput(cause->hops, added);
	}
}

/* Removes from a root's hop what is true of its example, but not of most of the chains' time. */
static void remove_rare_details(const struct contrast *contrast, ARRAY(const uint32_t) chains, uint64_t identity,
                                struct path_hop *root)
{
	double in_span = 0, with_identity = 0, total = 0;
	FOR_EACH(index, chains) {
		const struct wait_chain *chain = &contrast->chains[*index];
		double weight = chain_slow_weight(contrast, *index, true);
		in_span += arrlast(chain->example.hops).span.name == root->span.name ? weight : 0;
		with_identity += chain->key.root_identity == identity ? weight : 0;
		total += weight;
	}
	if (in_span < LIKELY_SHARE * total) {
		free((char *)root->span.tag);
		root->span = (struct span_label){ 0 };
	}
	if (with_identity < LIKELY_SHARE * total) {
		free((char *)TAKE(root->object));
		free((char *)TAKE(root->throttled_cgroup));
		root->waker = root->cpu_holder = (struct path_peer){ 0 };
		root->cpu_holder_stack = 0;
	}
}

/* The hop of a chain that corresponds to the cause's hop at `index`, or NULL. Roots correspond to each other. */
static const struct path_hop *corresponding_hop(const struct wait_chain *chain, const struct cause *cause, size_t index)
{
	ARRAY(const struct path_hop) hops = chain->example.hops;
	if (index && index == arrlenu(cause->hops) - 1)
		return &arrlast(hops);
	return arrlenu(hops) == arrlenu(cause->hops) || !index ? &hops[index] : NULL;
}

static void note_other_tags(const struct contrast *contrast, ARRAY(const uint32_t) chains, struct cause *cause)
{
	FOR_EACH(hop, cause->hops) {
		uint64_t request = hash_of_request(&hop->hop);
		double same = 0, total = 0;
		FOR_EACH(index, request ? chains : NULL) {
			const struct path_hop *other =
				corresponding_hop(&contrast->chains[*index], cause, (size_t)(hop - cause->hops));
			uint64_t other_request = other ? hash_of_request(other) : 0;
			double weight = other_request ? chain_slow_weight(contrast, *index, true) : 0;
			same += other_request == request ? weight : 0;
			total += weight;
		}
		hop->has_other_tags = same < SAME_TAG_SHARE * total;
	}
}

/* A busy caller is seldom woken by a reply, so the sender comes from the heaviest chain that shows one. */
static struct path_peer sender_of_replies(const struct contrast *contrast, ARRAY(const uint32_t) chains)
{
	struct path_peer sender = { 0 };
	double heaviest = 0;
	FOR_EACH(index, chains) {
		const struct path_hop *root = &arrlast(contrast->chains[*index].example.hops);
		double weight = chain_slow_weight(contrast, *index, true);
		if (root->role == ROLE_CALL && root->waker.thread && weight > heaviest) {
			heaviest = weight;
			sender = root->waker;
		}
	}
	return sender;
}

/* A new cause like `whole`, which leads along the chains. The root's call path is still that of one example. */
static struct cause *add_cause(struct cause_splitter *splitter, const struct related_causes *whole,
                               ARRAY(const uint32_t) chains)
{
	struct cause cause = related_causes_along(splitter->contrast, whole, chains);
	cause.holders = cause.kind == ACTIVITY_LOCK ? summarize(splitter->contrast, chains, false) : NULL;
	const struct wait_chain *chain = choose_chain(splitter->contrast, chains);
	add_hops(splitter, &cause, chain->example.hops, arrlenu(chain->example.hops));
	if (!chain->has_object)
		free((char *)TAKE(arrlast(cause.hops).hop.object));
	struct path_hop *root = &arrlast(cause.hops).hop;
	if (root->role == ROLE_CALL)
		root->waker = sender_of_replies(splitter->contrast, chains);
	else
		remove_rare_details(splitter->contrast, chains, chain->key.root_identity, root);
	note_other_tags(splitter->contrast, chains, &cause);
	arrput(splitter->causes, cause);
	return &arrlast(splitter->causes);
}

static void set_root_path(struct cause *cause, const struct call_path *path)
{
	if (arrlen(cause->hops) == 1)
		return;
	call_path_deinit(&arrlast(cause->hops).path);
	arrlast(cause->hops).path = call_path_copy(path);
}

/* Adds the cause with only the waiting thread's hop, and nothing on that hop that is true of just a few waits. */
static struct cause *add_cause_without_root(struct cause_splitter *splitter, const struct related_causes *whole,
                                            ARRAY(const uint32_t) chains)
{
	struct cause cause = related_causes_along(splitter->contrast, whole, chains);
	const struct wait_chain *chain = choose_chain(splitter->contrast, chains);
	struct path_hop hop = { .thread = splitter->contrast->slow_thread,
		                .activity = cause.kind,
		                .is_queue = cause.idle_span,
		                .span.name = splitter->contrast->span_name };
	if (chain) {
		const struct chain_example *example = &chain->example;
		hop.thread = example->hops->thread;
		hop.stack = example->hops->stack;
		hop.site = example->hops->site;
		hop.span = example->hops->span;
		hop.call = example->hops->call;
		cause.has_scattered_roots = true;
		cause.holders = cause.kind == ACTIVITY_LOCK ? summarize(splitter->contrast, chains, false) : NULL;
	}
	add_hops(splitter, &cause, &hop, 1);
	note_other_tags(splitter->contrast, chains, &cause);
	arrput(splitter->causes, cause);
	return &arrlast(splitter->causes);
}

/* No root has enough samples to stand out. If one group of chains has most of the wait, its hops are shown as rough. */
static void add_cause_with_likeliest_root(struct cause_splitter *splitter, const struct related_causes *whole,
                                          MAP(struct chain_group) groups)
{
	const struct contrast *contrast = splitter->contrast;
	double total = 0;
	FOR_EACH(group, groups)
		total += fmax(group->weight, 0);
	if (total <= 0) {
		FOR_EACH(group, groups) {
			group->weight = 0;
			FOR_EACH(chain, group->chains)
				group->weight += chain_slow_weight(contrast, *chain, true);
			total += group->weight;
		}
	}
	const struct chain_group *likeliest = chain_groups_heaviest(groups);
	if (total <= 0 || likeliest->weight < LIKELY_SHARE * total) {
		add_cause_without_root(splitter, whole, whole->chains);
		return;
	}
	struct cause *cause = add_cause(splitter, whole, likeliest->chains);
	ARRAY(struct stack_group) roots = summarize(contrast, likeliest->chains, true);
	if (roots && arrlen(cause->hops) > 1) {
		set_root_path(cause, &roots->path);
		arrlast(cause->hops).hop.activity = roots->activity;
		arrlast(cause->hops).is_rough = true;
	}
	stack_groups_free(roots);
}

/* What a cause's excess has beyond its roots becomes a cause too, if it is notable. */
static void add_rest(struct cause_splitter *splitter, const struct related_causes *whole,
                     ARRAY(const struct root) roots, double excess)
{
	const struct contrast *contrast = splitter->contrast;
	if (excess < NOTABLE_SHARE * splitter->slowdown)
		return;
	AUTO_FREE bool *has_root = NEW_ARRAY(bool, arrlenu(contrast->chains));
	FOR_EACH(root, roots) {
		FOR_EACH(chain, root->chains)
			has_root[*chain] = true;
		FOR_EACH(chain, root->cpu_wait_chains)
			has_root[*chain] = true;
	}
	AUTO_ARRAY(uint32_t) rest = NULL;
	FOR_EACH(chain, whole->chains) {
		if (!has_root[*chain])
			arrput(rest, *chain);
	}
	struct cause *cause = add_cause_without_root(splitter, whole, rest);
	cause->excess = round_weight(excess);
	cause->hits = MIN(chain_hits(contrast, splitter->slowdown, rest), whole->sum.hits);
}

/* Tells on the root's hop how much of its work was a wait for a CPU, and what mainly had the CPU then. */
static void note_cpu_wait(const struct cause_splitter *splitter, struct cause_hop *hop, const struct root *root,
                          double scale)
{
	if (root->cpu_wait_excess < NOTABLE_SHARE * (double)root->cause.excess)
		return;
	hop->cpu_wait_ns = round_weight(scale * root->cpu_wait_excess);
	MAP(struct chain_group) groups = chain_groups_by_root(splitter->contrast, root->cpu_wait_chains);
	const struct chain_group *heaviest = chain_groups_heaviest(groups);
	if (heaviest->weight >= LIKELY_SHARE * root->cpu_wait_excess) {
		const struct path_hop *wait =
			&arrlast(choose_chain(splitter->contrast, heaviest->chains)->example.hops);
		hop->hop.cpu_holder = wait->cpu_holder;
		hop->hop.throttled_cgroup = copy_string(wait->throttled_cgroup);
	}
	chain_groups_free(groups);
}

/*
 * The roots' excesses come from samples, and the cause's own is usually exact. So each root gets its share of what was
 * found on the path, out of the cause's own excess.
 */
static void add_causes_of_roots(struct cause_splitter *splitter, const struct related_causes *whole,
                                ARRAY(const struct root) roots)
{
	double path_excess = 0, rooted_excess = 0;
	FOR_EACH(chain, whole->chains)
		path_excess += chain_excess(splitter->contrast, *chain);
	FOR_EACH(root, roots)
		rooted_excess += (double)root->cause.excess;
	double scale = (double)whole->sum.excess / fmax(path_excess, rooted_excess);
	double rest = (double)whole->sum.excess - scale * rooted_excess;
	bool is_whole = arrlen(roots) == 1 && (rest < NOTABLE_SHARE * splitter->slowdown ||
	                                       rest < (1 - WHOLE_SHARE) * (double)whole->sum.excess);
	FOR_EACH(root, roots) {
		struct cause *cause = add_cause(splitter, whole, root->chains);
		set_root_path(cause, &root->cause.path);
		if (arrlen(cause->hops) > 1)
			arrlast(cause->hops).is_remainder = root->cause.is_remainder;
		note_cpu_wait(splitter, &arrlast(cause->hops), root, scale);
		if (is_whole)
			return;
		cause->excess = (uint64_t)(scale * (double)root->cause.excess);
		cause->hits = root->cause.hits;
		cause->samples = root->cause.samples;
		cause->is_lower_bound = root->cause.is_lower_bound;
	}
	add_rest(splitter, whole, roots, rest);
}

static void split_cause(struct cause_splitter *splitter, const struct related_causes *whole)
{
	const struct contrast *contrast = splitter->contrast;
	ARRAY(const uint32_t) chains = whole->chains;
	MAP(struct chain_group) groups = chain_groups_by_root(contrast, chains);
	bool is_own_root = arrlen(groups) == 1 && contrast->chains[*chains].key.hop_count == 1;
	ARRAY(struct root) roots = is_own_root ? NULL : roots_find(contrast, splitter->slowdown, chains);
	if (is_own_root)
		add_cause(splitter, whole, chains);
	else if (roots)
		add_causes_of_roots(splitter, whole, roots);
	else
		add_cause_with_likeliest_root(splitter, whole, groups);
	roots_free(roots);
	chain_groups_free(groups);
}

ARRAY(struct cause) roots_split_causes(const struct contrast *contrast, double slowdown, ARRAY(struct cause) causes)
{
	AUTO(call_tree_free) struct call_tree *tree = call_tree_create(contrast->catalog);
	struct cause_splitter splitter = { .contrast = contrast, .slowdown = slowdown, .tree = tree };
	ARRAY(struct related_causes) groups = related_causes_group(contrast, slowdown, causes);
	FOR_EACH(group, groups) {
		if (group->chains)
			split_cause(&splitter, group);
		else
			add_cause_without_root(&splitter, group, NULL);
	}
	related_causes_free(groups);
	FOR_EACH(cause, causes)
		cause_deinit(cause);
	arrfree(causes);
	return splitter.causes;
}
