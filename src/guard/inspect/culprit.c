#include "guard/inspect/culprit.h"

// Follows the heaviest branch down, for as long as it outweighs the frame's own time.
static int32_t find_typical_leaf(const struct call_tree *tree, const int64_t *totals)
{
	// Each frame's heaviest child. Both are numbered from 1, and 0 stands for no frame.
	AUTO_FREE int32_t *heaviest = xcalloc(tree->frames.count + 1, sizeof(*heaviest));
	for (int32_t i = 0; (size_t)i < tree->frames.count; i++) {
		int32_t *best = &heaviest[tree->frames.items[i].parent + 1];
		if (totals[i] > (*best ? totals[*best - 1] : 0))
			*best = i + 1;
	}
	int32_t leaf = heaviest[0] - 1;
	while (leaf != NO_FRAME && heaviest[leaf + 1] &&
	       totals[heaviest[leaf + 1] - 1] > tree->frames.items[leaf].self_ns)
		leaf = heaviest[leaf + 1] - 1;
	return leaf;
}

// The deepest frame that holds most of the time. But a function that is called over and over, and
// is only a part of the work, did not hold the unit: some caller's loop did. Callers that add next
// to nothing only pass each call on, so the loop lies above them.
static int32_t find_dominant(const struct incident *incident, const int64_t *totals)
{
	const struct frame *frames = incident->tree.frames.items;
	int32_t leaf = incident->leaf;
	int32_t root = leaf, dominant = leaf;
	while (frames[root].parent != NO_FRAME)
		root = frames[root].parent;
	while (2 * totals[dominant] <= totals[root] && dominant != root)
		dominant = frames[dominant].parent;
	if (incident->is_backlog) // That loop is the event loop, which is no news.
		return dominant;
	for (int64_t repeated_ns = 0; 4 * totals[dominant] < 3 * totals[root];
	     dominant = frames[dominant].parent) {
		if (frames[dominant].visits > 1)
			repeated_ns = totals[dominant];
		if (!repeated_ns || totals[dominant] - repeated_ns > totals[root] / 20)
			break;
	}
	return dominant;
}

static int32_t skip_system(const struct frame *frames, const struct frame_facts *facts,
			   int32_t from)
{
	for (int32_t frame = from; frame != NO_FRAME; frame = frames[frame].parent)
		if (!facts[frame].is_system)
			return frame;
	return from;
}

// The deepest frames of a blocked unit are code that waits on anyone's behalf, and the one to blame
// is the code that asked. Training shows which is which; and a library that holds such code, but
// none of the unit's loop, is waiting code throughout.
static int32_t skip_waiting_code(const struct frame *frames, const struct frame_facts *facts,
				 int32_t from)
{
	enum { LONGEST_GAP = 4 };
	int32_t last = NO_FRAME;
	for (int32_t frame = from, gap = 0; frame != NO_FRAME && gap <= LONGEST_GAP;
	     frame = frames[frame].parent, gap++) {
		if (facts[frame].is_home && frame != from)
			break;
		if (facts[frame].is_waiting_code || facts[frame].is_home) {
			last = frame;
			gap = 0;
		}
	}
	if (last == NO_FRAME || frames[last].parent == NO_FRAME)
		return from;
	int32_t asker = frames[last].parent;
	for (int32_t frame = asker, gap = 0;
	     facts[last].is_library && frame != NO_FRAME && gap < LONGEST_GAP;
	     frame = frames[frame].parent, gap++)
		if (frames[frame].module != frames[last].module)
			return facts[frame].is_system ? asker : frame;
	return facts[asker].is_system ? from : asker;
}

// Above the loop nothing was ever part of a unit. With no loop in sight, only the culprit counts.
static bool is_new_path(const struct frame *frames, const struct frame_facts *facts,
			int32_t culprit)
{
	bool is_new = false;
	for (int32_t frame = culprit; frame != NO_FRAME; frame = frames[frame].parent) {
		if (facts[frame].is_home && frame != culprit)
			return is_new;
		is_new |= facts[frame].is_new && !facts[frame].is_home;
	}
	return facts[culprit].is_new && !facts[culprit].is_home;
}

// A script that only starts a package is the application's own too: its top level, and its main.
static bool is_launcher(const struct frame *frames, const struct frame_facts *facts, int32_t frame)
{
	const char *name = frames[frame].name ?: "", *dot = strrchr(name, '.');
	bool is_outermost = true;
	for (int32_t at = frames[frame].parent; at != NO_FRAME; at = frames[at].parent) {
		if (facts[at].origin && facts[at].origin != ORIGIN_APPLICATION)
			return false;
		is_outermost &= !facts[at].origin;
	}
	return is_outermost || strcmp(dot ? dot + 1 : name, "main") == 0;
}

// In a script the blame goes to the application; failing that to a package, which may be the
// application; and failing that to the runtime's library. NO_FRAME if no script called this one.
static int32_t find_script_culprit(const struct frame *frames, const struct frame_facts *facts,
				   int32_t from)
{
	int32_t best = NO_FRAME;
	enum code_origin best_origin = ORIGIN_NATIVE;
	for (int32_t frame = from; frame != NO_FRAME; frame = frames[frame].parent) {
		if (facts[frame].origin <= best_origin ||
		    (best_origin == ORIGIN_PACKAGE && is_launcher(frames, facts, frame)))
			continue;
		best = frame;
		best_origin = facts[frame].origin;
	}
	return best;
}

void culprit_choose(struct incident *incident, const struct frame_facts *facts)
{
	const struct frame *frames = incident->tree.frames.items;
	AUTO_FREE int64_t *totals = call_tree_totals(&incident->tree);
	incident->holder.culprit = find_script_culprit(frames, facts, incident->holder.leaf);
	incident->leaf = incident->culprit = find_typical_leaf(&incident->tree, totals);
	if (incident->leaf == NO_FRAME)
		return;
	int32_t dominant = find_dominant(incident, totals);
	incident->culprit = find_script_culprit(frames, facts, dominant);
	if (incident->culprit != NO_FRAME)
		return;
	int32_t culprit = skip_system(frames, facts, dominant);
	if (incident->cause == CAUSE_BLOCKED)
		culprit = skip_waiting_code(frames, facts, culprit);
	incident->culprit = culprit;
	incident->new_path = is_new_path(frames, facts, culprit);
}
