#include "capture/uprobes/probe_plan.h"

void probe_plan_add(struct probe_plan *plan, struct probe_point point)
{
	FOR_EACH(known, plan->points) {
		if (known->address == point.address) {
			known->cookie |= point.cookie;
			known->return_cookie |= point.return_cookie;
			known->begins |= point.begins;
			return;
		}
	}
	arrput(plan->points, point);
}
