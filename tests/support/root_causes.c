#include "tests/support/root_causes.h"

#include "analysis/explain/explanation.h"

/* Returns "" if the value is absent or null. */
static const char *text_at(yajl_val value, const char *path)
{
	yajl_val found = json_lookup(value, path);
	return YAJL_IS_STRING(found) ? found->u.string : "";
}

static int64_t integer_at(yajl_val value, const char *path)
{
	yajl_val found = json_lookup(value, path);
	return YAJL_IS_INTEGER(found) ? YAJL_GET_INTEGER(found) : 0;
}

static bool is_true_at(yajl_val value, const char *path)
{
	yajl_val found = json_lookup(value, path);
	return YAJL_IS_TRUE(found);
}

static size_t length_at(yajl_val value, const char *path)
{
	yajl_val found = json_lookup(value, path);
	return YAJL_IS_ARRAY(found) ? found->u.array.len : 0;
}

static bool has_text(yajl_val value, const char *path, const char *text)
{
	return strcmp(text_at(value, path), text) == 0;
}

static bool is_listed(const char *list, const char *word)
{
	return list && strstr(text_of(" %s ", list), text_of(" %s ", word));
}

static const char *innermost_frame(yajl_val hop)
{
	size_t length = length_at(hop, "stack");
	return length ? text_at(hop, text_of("stack.%zu", length - 1)) : "";
}

static bool has_frame(yajl_val hop, const char *function)
{
	for (size_t i = 0; i < length_at(hop, "stack"); i++)
		if (strstr(text_at(hop, text_of("stack.%zu", i)), function))
			return true;
	return strstr(text_at(hop, "call"), function);
}

static const char *describe(yajl_val hop)
{
	const char *text = text_of("%s: %s", text_at(hop, "thread"), text_at(hop, "kind"));
	size_t length = length_at(hop, "stack");
	for (size_t i = length > 3 ? length - 3 : 0, shown = 0; i < length; i++)
		text = text_of("%s %s %s", text, shown++ ? ">" : "in", text_at(hop, text_of("stack.%zu", i)));
	const char *details[] = { "object", "last_tag", "outside_waker.thread", "cpu_holder.thread" };
	for (size_t i = 0; i < COUNT_OF(details); i++)
		if (*text_at(hop, details[i]))
			text = text_of("%s, %s %.40s", text, details[i], text_at(hop, details[i]));
	return text;
}

static enum grade worse_of(enum grade left, enum grade right)
{
	return left > right ? left : right;
}

static enum grade grade_part(yajl_val hop, const char *key, const char *expected)
{
	if (!expected || strstr(text_at(hop, key), expected))
		return GRADE_RIGHT;
	return *text_at(hop, key) ? GRADE_WRONG : GRADE_MISS;
}

static enum grade grade_other_thread(yajl_val hop, const char *key, const char *name, pid_t pid)
{
	if (!name)
		return GRADE_RIGHT;
	yajl_val other = json_lookup(hop, key);
	if (!YAJL_IS_OBJECT(other))
		return GRADE_MISS;
	return has_text(other, "thread", name) && (!pid || integer_at(other, "pid") == pid) ? GRADE_RIGHT : GRADE_WRONG;
}

static bool is_blocked(yajl_val hop)
{
	return is_listed("lock io other", text_at(hop, "kind"));
}

/* Grades a hop that is on the root's thread. */
static enum grade grade_activity(yajl_val hop, const struct root *root, const struct truth *truth)
{
	enum grade grade = GRADE_RIGHT;
	if (root->function && !has_frame(hop, root->function)) {
		const char *innermost = innermost_frame(hop);
		grade = !*innermost || is_listed(truth->through, innermost) ? GRADE_MISS : GRADE_WRONG;
	}
	if (root->kind && !has_text(hop, "kind", root->kind))
		grade = worse_of(grade, root->function || is_blocked(hop) ? GRADE_MISS : GRADE_WRONG);
	grade = worse_of(grade, grade_part(hop, "object", root->object));
	grade = worse_of(grade, grade_part(hop, "last_tag", root->last_tag));
	grade = worse_of(grade, grade_other_thread(hop, "outside_waker", root->outside_waker, root->outside_pid));
	return worse_of(grade, grade_other_thread(hop, "cpu_holder", root->cpu_holder, root->outside_pid));
}

static bool is_on_thread_of(yajl_val hop, const struct root *root)
{
	return (!root->thread || has_text(hop, "thread", root->thread)) &&
	       (!root->pid || integer_at(hop, "pid") == root->pid);
}

static bool is_true_wait_for_cpu(yajl_val hop, const struct truth *truth)
{
	if (!has_text(hop, "kind", "runqueue") || *text_at(hop, "throttled_cgroup"))
		return false;
	return !is_true_at(hop, "cpu_holder.outside") ||
	       (truth->neighbour_pid && integer_at(hop, "cpu_holder.pid") == truth->neighbour_pid) ||
	       strncmp(text_at(hop, "cpu_holder.thread"), "spperf", strlen("spperf")) == 0;
}

static bool stops_short(yajl_val hop, bool is_waiting_thread, const struct truth *truth)
{
	if (!is_blocked(hop) || *text_at(hop, "outside_waker.thread"))
		return false;
	/* A thread with a last span is presented as an idle holder. */
	return is_waiting_thread || (is_listed(truth->through, text_at(hop, "thread")) && !*text_at(hop, "last_span"));
}

static bool is_hedged(yajl_val cause)
{
	int64_t samples = integer_at(cause, "samples");
	return (samples > 0 && samples < FEW_SAMPLES) || is_true_at(cause, "remainder");
}

static size_t root_count(const struct truth *truth)
{
	size_t count = 0;
	while (count < ROOT_LIMIT && (truth->roots[count].thread || truth->roots[count].pid))
		count++;
	return count;
}

static struct judgement judged(enum grade grade, yajl_val hop, const char *remark)
{
	return (struct judgement){ grade, text_of("%s%s", remark, describe(hop)) };
}

static yajl_val root_hop(yajl_val cause)
{
	size_t hop_count = length_at(cause, "path");
	return hop_count ? json_item(json_at(cause, "path"), hop_count - 1) : cause;
}

/* Judges a cause, or an entry of `other_threads`. If it is right, this sets `found` for the root that it names. */
static struct judgement judge_cause(yajl_val cause, const struct truth *truth, bool found[ROOT_LIMIT])
{
	yajl_val hop = root_hop(cause);
	enum grade best = GRADE_WRONG;
	for (size_t i = 0; i < root_count(truth); i++) {
		if (!is_on_thread_of(hop, &truth->roots[i]))
			continue;
		enum grade grade = grade_activity(hop, &truth->roots[i], truth);
		best = grade < best ? grade : best;
		if (grade != GRADE_RIGHT)
			continue;
		int64_t instances = integer_at(cause, "instances");
		if (truth->instances_each && instances != truth->instances_each)
			return judged(instances > truth->instances_each ? GRADE_WRONG : GRADE_MISS, hop,
			              text_of("%d instances, not %u: ", (int)instances, truth->instances_each));
		found[i] = true;
		return judged(GRADE_RIGHT, hop, "");
	}
	if (is_true_wait_for_cpu(hop, truth))
		return judged(GRADE_MISS, hop, "waits for a CPU: ");
	if (best == GRADE_MISS)
		return judged(GRADE_MISS, hop, "incomplete: ");
	if (!truth->spins && !is_on_thread_of(hop, &truth->roots[0]) &&
	    stops_short(hop, length_at(cause, "path") <= 1, truth))
		return judged(GRADE_MISS, hop, "stops short: ");
	return is_hedged(cause) ? judged(GRADE_MISS, hop, "rough: ") : judged(GRADE_WRONG, hop, "");
}

struct judgement judge_explanation(yajl_val explanation, const struct truth *truth)
{
	const char *list = truth->spins ? "other_threads" : "causes";
	bool found[ROOT_LIMIT] = { false };
	struct judgement worst = { GRADE_RIGHT, NULL };
	size_t count = root_count(truth);
	assert_true(count > 0);
	for (size_t i = 0, judged_count = 0; judged_count < count && i < length_at(explanation, list); i++) {
		yajl_val cause = json_item(json_at(explanation, list), i);
		if (truth->skips_waits_for_cpu && has_text(root_hop(cause), "kind", "runqueue"))
			continue;
		judged_count++;
		struct judgement next = judge_cause(cause, truth, found);
		if (!worst.reason || next.grade > worst.grade)
			worst = next;
	}
	if (!worst.reason)
		return (struct judgement){ GRADE_MISS, text_of("no %s", list) };
	for (size_t i = 0; i < count && worst.grade == GRADE_RIGHT; i++)
		if (!found[i])
			return (struct judgement){ GRADE_MISS, text_of("%s is left out", truth->roots[i].function) };
	return worst;
}
