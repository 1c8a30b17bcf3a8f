#include "report/input/filter.h"

#include "report/words.h"

#include <fnmatch.h>

bool filter_needs_incidents(const struct filter *filter)
{
	return filter->causes || filter->types.count || filter->culprits.count ||
	       filter->hosts.count || filter->id;
}

bool filter_is_set(const struct filter *filter)
{
	return filter->has_since || filter->has_until || filter_needs_incidents(filter);
}

// Times are printed to the microsecond, and one copied from a report should find its incident.
bool filter_admits_span(const struct filter *filter, int64_t start_ns, int64_t end_ns)
{
	return (!filter->has_since || end_ns >= filter->since_ns) &&
	       (!filter->has_until || start_ns - start_ns % NS_PER_US <= filter->until_ns);
}

// A name such as operator[] does not fit itself as a pattern.
static bool fits(const text_vec *patterns, const char *text)
{
	VEC_EACH(pattern, patterns)
		if (text && (strcmp(*pattern, text) == 0 || fnmatch(*pattern, text, 0) == 0))
			return true;
	return !patterns->count;
}

bool filter_may_admit(const struct filter *filter, const struct incident *it, const char *host)
{
	// Whoever asks for the last few minutes wants to see a hang that began before them.
	int64_t last_ns = it->time_ns + (it->finished ? 0 : it->elapsed_ns);
	return filter_admits_span(filter, it->time_ns, last_ns) &&
	       (!filter->causes || (filter->causes & 1U << it->cause)) &&
	       (!filter->id || filter->id == it->id) && fits(&filter->hosts, host);
}

static bool frame_fits(const text_vec *patterns, const struct call_tree *tree, int32_t frame)
{
	if (frame == NO_FRAME)
		return false;
	AUTO_FREE char *label = call_tree_label(tree, frame), *brief = words_frame(tree, frame);
	return fits(patterns, label) || fits(patterns, tree->frames.items[frame].name) ||
	       fits(patterns, brief);
}

bool filter_admits_evidence(const struct filter *filter, const struct incident *it)
{
	const char *type = filter_type_of(it);
	return (fits(&filter->types, type) || fits(&filter->types, type_without_verb(type))) &&
	       (!filter->culprits.count || frame_fits(&filter->culprits, &it->tree, it->culprit) ||
		frame_fits(&filter->culprits, &it->tree, words_named_culprit(it)));
}

const char *filter_type_of(const struct incident *incident)
{
	return incident->is_backlog ? "backlog" : incident->type ?: "untyped";
}
