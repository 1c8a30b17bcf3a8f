// pprof's profile.proto, gzipped. Fields may come in any order, so each is written when needed.
#include "base/text.h"
#include "report/export/protobuf.h"
#include "report/format.h"
#include "report/input/filter.h"
#include "report/provenance.h"

#include <errno.h>
#include <zlib.h>

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { PAIR_FIRST = 1, PAIR_SECOND = 2 }; // A type and its unit, or the key and text of a label.
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3 };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_BUILD_ID = 6, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2 };

struct pprof {
	gzFile file; // If it is NULL or has failed, zlib refuses each call, the closing one too.
	byte_vec pending;			 // Fields of the profile.
	struct map strings, mappings, locations; // From a hash to a number, counted from 1.
	byte_vec stack, values, labels;		 // Of the next sample.
	int64_t first_ns;
};

static struct pprof *pprof_open(FILE *out)
{
	struct pprof *pprof = xcalloc(1, sizeof(*pprof));
	pprof->file = gzdopen(dup(fileno(out)), "wb");
	pprof->first_ns = INT64_MAX;
	protobuf_put_text(&pprof->pending, PROFILE_STRING, "");
	return pprof;
}

static void write_pending(struct pprof *pprof)
{
	gzwrite(pprof->file, pprof->pending.items, pprof->pending.count);
	pprof->pending.count = 0;
}

static void finish(struct report *report)
{
	struct pprof *pprof = report->state;
	if (pprof->first_ns < INT64_MAX)
		protobuf_put_number(&pprof->pending, PROFILE_TIME, pprof->first_ns);
	write_pending(pprof);
	if (gzclose(pprof->file) != Z_OK)
		report->failure = error_os(errno, "cannot write to standard output");
	vec_free(&pprof->pending);
	vec_free(&pprof->stack);
	vec_free(&pprof->values);
	vec_free(&pprof->labels);
	map_free(&pprof->strings);
	map_free(&pprof->mappings);
	map_free(&pprof->locations);
	free(pprof);
}

static bool is_new(struct map *numbers, uint64_t hash, uint64_t *number)
{
	uint64_t known = map_get(numbers, hash);
	*number = known ?: numbers->count + 1;
	*map_at(numbers, hash) = *number;
	return !known;
}

static uint64_t string_number(struct pprof *pprof, const char *text)
{
	uint64_t number = 0;
	if (*text && is_new(&pprof->strings, hash_mix_text(0, text), &number)) {
		AUTO_FREE char *printable = text_printable(text);
		protobuf_put_text(&pprof->pending, PROFILE_STRING, printable);
	}
	return number;
}

static void put_string_pair(struct pprof *pprof, byte_vec *into, unsigned field, const char *first,
			    const char *second)
{
	AUTO_VEC byte_vec pair = { 0 };
	protobuf_put_number(&pair, PAIR_FIRST, string_number(pprof, first));
	protobuf_put_number(&pair, PAIR_SECOND, string_number(pprof, second));
	protobuf_put_nested(into, field, &pair);
}

static void add_sample_type(struct pprof *pprof, const char *name, const char *unit)
{
	put_string_pair(pprof, &pprof->pending, PROFILE_SAMPLE_TYPE, name, unit);
}

static void add_label(struct pprof *pprof, const char *key, const char *text)
{
	if (text && *text)
		put_string_pair(pprof, &pprof->labels, SAMPLE_LABEL, key, text);
}

static uint64_t mapping_number(struct pprof *pprof, const struct frame_module *module)
{
	struct module_id_text id = module_id_text(&module->id);
	uint64_t number;
	if (!is_new(&pprof->mappings, hash_mix_text(hash_mix_text(0, id.text), module->path),
		    &number))
		return number;
	AUTO_VEC byte_vec mapping = { 0 };
	protobuf_put_number(&mapping, MAPPING_ID, number);
	protobuf_put_number(&mapping, MAPPING_FILE, string_number(pprof, module->path));
	protobuf_put_number(&mapping, MAPPING_BUILD_ID, string_number(pprof, id.text));
	protobuf_put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
	protobuf_put_nested(&pprof->pending, PROFILE_MAPPING, &mapping);
	return number;
}

// A location is a whole function, and shares its number. That has no system name, since pprof
// would shorten the name to what it demangles from it.
static uint64_t location_number(struct pprof *pprof, uint64_t mapping, const char *name)
{
	uint64_t number;
	if (!is_new(&pprof->locations, hash_mix_text(hash_mix(1, mapping), name), &number))
		return number;
	AUTO_VEC byte_vec message = { 0 }, line = { 0 };
	protobuf_put_number(&message, FUNCTION_ID, number);
	protobuf_put_number(&message, FUNCTION_NAME, string_number(pprof, name));
	protobuf_put_nested(&pprof->pending, PROFILE_FUNCTION, &message);
	protobuf_put_number(&line, LINE_FUNCTION, number);
	protobuf_put_number(&message, LOCATION_ID, number);
	protobuf_put_number(&message, LOCATION_MAPPING, mapping);
	protobuf_put_nested(&message, LOCATION_LINE, &line);
	protobuf_put_nested(&pprof->pending, PROFILE_LOCATION, &message);
	return number;
}

// One for each frame. The result is the caller's.
static uint64_t *locations_of(struct pprof *pprof, const struct call_tree *tree)
{
	uint64_t *locations = xcalloc(tree->frames.count, sizeof(*locations));
	for (size_t i = 0; i < tree->frames.count; i++) {
		const struct frame_module *module =
			&tree->modules.items[tree->frames.items[i].module];
		AUTO_FREE char *label = call_tree_label(tree, (int32_t)i);
		locations[i] = location_number(pprof, mapping_number(pprof, module), label);
	}
	return locations;
}

// Uses up the stack and the values. The labels stay.
static void add_sample(struct pprof *pprof)
{
	AUTO_VEC byte_vec sample = { 0 };
	if (pprof->labels.count)
		memcpy(vec_extend(&sample, pprof->labels.count), pprof->labels.items,
		       pprof->labels.count);
	protobuf_put_nested(&sample, SAMPLE_LOCATIONS, &pprof->stack);
	protobuf_put_nested(&sample, SAMPLE_VALUES, &pprof->values);
	protobuf_put_nested(&pprof->pending, PROFILE_SAMPLE, &sample);
	write_pending(pprof);
}

static void start(struct report *report)
{
	report->state = pprof_open(report->out);
	add_sample_type(report->state, "samples", "count");
	add_sample_type(report->state, "wall", "nanoseconds");
}

static void add_time(struct pprof *pprof, uint64_t samples, int64_t ns)
{
	protobuf_put_varint(&pprof->values, samples);
	protobuf_put_varint(&pprof->values, ns);
	add_sample(pprof);
}

static void add(struct report *report, struct incident **incident)
{
	struct pprof *pprof = report->state;
	const struct incident *it = *incident;
	const struct frame *frames = it->tree.frames.items;
	AUTO_FREE uint64_t *locations = locations_of(pprof, &it->tree);
	pprof->first_ns = MIN(pprof->first_ns, it->time_ns);
	pprof->labels.count = 0;
	add_label(pprof, "type", filter_type_of(it));
	add_label(pprof, "cause", cause_name(it->cause));
	add_label(pprof, "host", report->origin.host);
	int64_t unsampled_ns = it->elapsed_ns;
	VEC_EACH(leaf, &it->tree.frames) {
		if (!leaf->samples && !leaf->self_ns)
			continue;
		for (ptrdiff_t frame = leaf - frames; frame != NO_FRAME;
		     frame = frames[frame].parent)
			protobuf_put_varint(&pprof->stack, locations[frame]);
		add_time(pprof, leaf->samples, leaf->self_ns);
		unsampled_ns -= leaf->self_ns;
	}
	if (unsampled_ns > 0) {
		protobuf_put_varint(&pprof->stack, location_number(pprof, 0, "[no stack]"));
		add_time(pprof, 0, unsampled_ns);
	}
}

// After the count of samples, each event has a column of its own.
static size_t column_of(struct pprof *pprof, struct map *columns, const struct recording *it)
{
	// A simulated count must never be added to a real one.
	AUTO_FREE char *name =
		xasprintf("%s%s", it->source == SOURCE_SIMULATED ? "simulated-" : "", it->event);
	uint64_t column;
	bool is_time = text_starts_with(it->event, "cpu-clock") ||
		       text_starts_with(it->event, "task-clock");
	if (is_new(columns, hash_mix_text(0, name), &column)) {
		add_sample_type(pprof, name, is_time ? "nanoseconds" : "count");
		if (column == 1)
			protobuf_put_number(&pprof->pending, PROFILE_DEFAULT_SAMPLE_TYPE,
					    string_number(pprof, name));
	}
	return column;
}

static void add_recording(struct pprof *pprof, struct map *columns, const struct recording *it)
{
	size_t own_column = column_of(pprof, columns, it);
	AUTO_FREE uint64_t *locations = locations_of(pprof, &it->names);
	AUTO_FREE char *summary = provenance_summary(it);
	protobuf_put_number(&pprof->pending, PROFILE_COMMENT, string_number(pprof, summary));
	if (it->time_ns >= 0)
		pprof->first_ns = MIN(pprof->first_ns, it->time_ns);
	pprof->labels.count = 0;
	add_label(pprof, "event", it->event);
	add_label(pprof, "command", it->command);
	const struct call_hits *calls = it->calls.items;
	VEC_EACH(leaf, &it->calls) {
		if (!leaf->self.samples)
			continue;
		for (ptrdiff_t call = leaf - calls; call != NO_FRAME; call = calls[call].parent)
			protobuf_put_varint(&pprof->stack, locations[calls[call].function]);
		protobuf_put_varint(&pprof->values, leaf->self.samples);
		for (size_t column = 1; column <= columns->count; column++)
			protobuf_put_varint(&pprof->values,
					    column == own_column ? leaf->self.weight : 0);
		add_sample(pprof);
	}
}

static void print_recordings(struct report *report, const recording_vec *recordings)
{
	struct pprof *pprof = report->state = pprof_open(report->out);
	AUTO_MAP struct map columns = { 0 };
	add_sample_type(pprof, "samples", "count");
	VEC_EACH(recording, recordings)
		column_of(pprof, &columns, *recording);
	VEC_EACH(recording, recordings)
		add_recording(pprof, &columns, *recording);
	finish(report);
}

const struct format pprof_format = {
	.name = "pprof",
	.start = start,
	.add = add,
	.finish = finish,
	.print_recordings = print_recordings,
	.is_binary = true,
	.lacks_provenance = true,
};
