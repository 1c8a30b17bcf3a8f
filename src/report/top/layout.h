// Puts a scene into words and columns.
#pragma once
#include "report/top/scene.h"
#include "report/top/sheet.h"

struct viewpoint {
	bool is_whole_run; // Percentiles are of all units, not of the recent ones.
	size_t chosen;	   // Among the incidents.
};

void layout_title(struct sheet *sheet, const struct scene *scene, struct viewpoint viewpoint);
// These two add at most `height` lines.
void layout_types(struct sheet *sheet, const struct scene *scene, struct viewpoint viewpoint,
		  int height);
void layout_overview(struct sheet *sheet, const struct scene *scene, struct viewpoint viewpoint,
		     int height);
