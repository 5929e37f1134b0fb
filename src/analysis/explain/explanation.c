#include "analysis/explain/explanation.h"

void explanation_free(struct explanation *explanation)
{
	if (!explanation)
		return;
	FOR_EACH(cause, explanation->causes) {
		call_path_deinit(&cause->path);
		stack_groups_free(cause->holders);
	}
	arrfree(explanation->causes);
	arrfree(explanation->children);
	slowest_instances_free(explanation->slowest);
	notices_clear(&explanation->notices);
	explanation_free(explanation->complete);
	free(explanation);
}
