/* Tells the user which spans a scan has closed early or dropped. */
#pragma once

#include "base/notices.h"
#include "query/scan_plan.h"

void notice_pairing(struct notices *notices, const struct catalog *catalog, const struct scan_totals *totals);
