// A recording for a page: how it was taken, its hot functions and its flame graph.
#include "report/export/flame.h"
#include "report/hot.h"
#include "report/html/parts.h"
#include "report/provenance.h"

enum { DEFAULT_TOP = 500, MOST_FRAMES = 50000, FINEST_PARTS = 20000 };

// In a large graph the thinnest frames are left out, and their samples stay with their callers.
static json_t *flame_json(struct recording *recording)
{
	CLEANUP(flame_free) struct flame flame = { 0 };
	flame_add_recordings(&flame, &(recording_vec){ &recording, 1 });
	for (size_t i = flame.nodes.count; i--;)
		if (flame.nodes.items[i].parent != NO_FRAME)
			flame.nodes.items[flame.nodes.items[i].parent].samples +=
				flame.nodes.items[i].samples;
	uint64_t least =
		flame.nodes.count > MOST_FRAMES ? recording->all.samples / FINEST_PARTS + 1 : 1;
	AUTO_FREE json_int_t *places = xcalloc(flame.nodes.count, sizeof(*places));
	json_t *frames = json_array(), *labels = json_array();
	VEC_EACH(node, &flame.nodes) {
		if (node->samples < least)
			continue;
		places[node - flame.nodes.items] = (json_int_t)json_array_size(frames);
		json_array_append_new(
			frames,
			json_pack("[IiI]", node->parent == NO_FRAME ? -1 : places[node->parent],
				  (int)node->label, (json_int_t)node->samples));
	}
	VEC_EACH(label, &flame.labels)
		json_array_append_new(labels, json_text(*label));
	return json_pack("{so so sI}", "frames", frames, "labels", labels, "least_samples",
			 (json_int_t)least);
}

void page_add_recording(struct page *page, struct recording *recording, size_t top)
{
	struct report report = { .out = page_start_part(page, "recording"),
				 .top = top ?: DEFAULT_TOP };
	hot_print_json(&report, &(recording_vec){ &recording, 1 });
	AUTO_FREE char *summary = provenance_summary(recording);
	AUTO_STRINGS string_vec remarks = provenance_remarks(recording);
	json_t *sentences = json_array();
	VEC_EACH(remark, &remarks)
		json_array_append_new(sentences, json_text(*remark));
	json_print_new(json_pack("{so so so}", "summary", json_text(summary), "remarks", sentences,
				 "flame", flame_json(recording)),
		       report.out);
}
