#include "report/html/html.h"

#include "report/diff.h"
#include "report/html/parts.h"
#include "report/report.h"

// Starts the part, if there is none yet and they need one.
static void add_anomalies(struct page *page, struct inputs *inputs, FILE **part)
{
	VEC_EACH(path, &inputs->stores) {
		AUTO_JSON json_t *all = inputs_read_anomalies(inputs, *path);
		for (size_t i = 0; i < json_array_size(all); i++) {
			*part = *part ?: page_start_part(page, "anomalies");
			json_print_line(json_array_get(all, i), *part);
		}
	}
}

static struct error *add_measurements(struct page *page, const struct report_options *options,
				      struct inputs *inputs)
{
	bool wants_recordings = options->recording || options->event;
	bool wants_incidents = !wants_recordings && !options->wants_anomalies;
	bool is_filtered = filter_is_set(&options->filter);
	if (is_filtered && !wants_incidents)
		return error_hint(error_new("on a page, filters choose among incidents alone"),
				  "Leave them out, or use another --format.");
	struct error *err = inputs_read(options, false, inputs);
	if (err)
		return err;
	if (wants_recordings && !inputs->chosen.count)
		return error_hint(error_new("no recording fits --recording or --event"),
				  "The text report lists those that there are.");
	CLEANUP(report_free)
	struct report report = { inputs, .namer.debug_dir = options->debug_dir };
	if (wants_incidents && (inputs->are_guarded || is_filtered))
		page_add_incidents(page, &report, &options->filter);
	if (is_filtered)
		return NULL;
	FILE *anomalies = options->wants_anomalies ? page_start_part(page, "anomalies") : NULL;
	if (!wants_recordings)
		add_anomalies(page, inputs, &anomalies);
	for (size_t i = 0; i < inputs->chosen.count && !options->wants_anomalies; i++) {
		namer_fill_in(&report.namer, &inputs->chosen.items[i]->names);
		page_add_recording(page, inputs->chosen.items[i], options->top);
	}
	// An empty store still gets a report.
	if (!inputs->are_guarded && !anomalies && !inputs->chosen.count)
		page_add_incidents(page, &report, &options->filter);
	return NULL;
}

struct error *html_write_report(const struct report_options *options, FILE *out)
{
	AUTO_VEC VEC(char *) documents = { 0 }, measured = { 0 };
	for (size_t i = 0; i < options->path_count; i++)
		vec_push(document_is_json(options->paths[i]) ? &documents : &measured,
			 options->paths[i]);
	struct report_options rest = *options;
	rest.paths = measured.items;
	rest.path_count = measured.count;
	CLEANUP(page_free) struct page page = { 0 };
	CLEANUP(inputs_free) struct inputs inputs = { 0 };
	struct error *err = measured.count ? add_measurements(&page, &rest, &inputs) : NULL;
	VEC_EACH(path, &documents)
		if (!err)
			err = document_add(&page, *path);
	if (err)
		return err;
	page_write(&page, out);
	return inputs_verdict(&inputs);
}

void html_write_diff(const struct diff *diff, FILE *out)
{
	CLEANUP(page_free) struct page page = { 0 };
	diff_print_json(diff, page_start_part(&page, "diff"));
	page_write(&page, out);
}
