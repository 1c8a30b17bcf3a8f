// Puts a dashboard into words and columns.
#pragma once
#include "report/top/dashboard.h"
#include "report/top/pane.h"

struct view_state {
	bool is_whole_run; // Percentiles are of all units, not of the recent ones.
	size_t chosen;	   // Among the incidents.
};

void layout_title(struct pane *pane, const struct dashboard *dashboard, struct view_state view);
// These two add at most `height` lines.
void layout_types(struct pane *pane, const struct dashboard *dashboard, struct view_state view,
		  int height);
void layout_overview(struct pane *pane, const struct dashboard *dashboard, struct view_state view,
		     int height);
