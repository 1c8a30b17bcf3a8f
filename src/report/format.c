#include "report/format.h"

#include "base/notice.h"
#include "report/annotate.h"
#include "report/anomalies.h"
#include "report/hot.h"
#include "report/inputs.h"
#include "report/provenance.h"
#include "report/waiters.h"

#include <inttypes.h>

struct report_form {
	const struct format *incidents;
	void (*print_recordings)(struct report *report, const recording_vec *recordings);
	struct error *(*print_anomalies)(const struct store *store, FILE *out,
					 size_t *count); // Or NULL.
};

const struct report_form *report_form_named(const char *name)
{
	static const struct report_form forms[] = {
		{ &text_format, hot_print_text, anomalies_print_text },
		{ &json_format, hot_print_json, anomalies_print_json },
		{ &folded_format, folded_print_recordings },
		{ &svg_format, svg_print_recordings },
	};
	for (size_t i = 0; i < LENGTH(forms); i++)
		if (strcmp(forms[i].incidents->name, name) == 0)
			return &forms[i];
	return NULL;
}

struct feed {
	const struct format *format;
	struct report report;
	struct map at_fault;
};

static void feed_incident(struct incident **incident, void *context)
{
	struct feed *feed = context;
	namer_fill_in(&feed->report.namer, &(*incident)->tree);
	feed->report.waits_for = (int64_t)map_get(&feed->at_fault, (*incident)->id);
	feed->format->add(&feed->report, incident);
}

static struct error *feed_store(struct feed *feed, const char *path)
{
	AUTO(store_close) struct store *store = NULL;
	struct error *err = store_open_to_read(path, &store) ?: store_add_totals(store, &feed->report.totals)
		?: waiters_find(store, &feed->at_fault) ?: store_each_incident(store, true, feed_incident, feed);
	map_free(&feed->at_fault);
	return err;
}

static struct error *write_incidents(struct feed *feed, const struct inputs *inputs)
{
	struct error *err = NULL;
	for (; feed->report.store_number < inputs->stores.count && !err;
	     feed->report.store_number++)
		err = feed_store(feed, inputs->stores.items[feed->report.store_number]);
	if (feed->format->finish)
		feed->format->finish(&feed->report);
	return err;
}

// A line for each of the latest. The result is the caller's.
static char *list_recordings(const recording_vec *recordings)
{
	enum { MOST_LISTED = 10 };
	char *list = xstrdup("");
	for (size_t i = recordings->count - MIN(recordings->count, MOST_LISTED);
	     i < recordings->count; i++) {
		const struct recording *it = recordings->items[i];
		AUTO_FREE char *summary = provenance_summary(it), *before = list;
		list = it->id ? xasprintf("%s\n   %" PRId64 ". %s: %s", before, it->id, it->command,
					  summary)
			      : xasprintf("%s\n   %s", before, summary);
	}
	return list;
}

static struct error *no_such_recording(const struct inputs *inputs)
{
	if (!inputs->others.count)
		return error_hint(error_new("there is no recording to show"),
				  "Make one with 'perfguard record -- PROGRAM'.");
	AUTO_FREE char *list = list_recordings(&inputs->others);
	return error_hint(error_new("no recording fits --recording or --event"), "Choose among:%s",
			  list);
}

// Programs that read the output have no place for these, and their users should still know.
static void notice_doubts(const recording_vec *recordings)
{
	VEC_EACH(recording, recordings) {
		const struct recording *it = *recording;
		if (it->source == SOURCE_SIMULATED)
			NOTICE_ONCE("these samples are simulated.");
		if (it->lost || it->throttles)
			NOTICE_ONCE(
				"some samples were lost or throttled; the text report says how many.");
	}
}

static struct error *write_recordings(const struct report_request *request, struct report *report,
				      const struct inputs *inputs)
{
	VEC_EACH(recording, &inputs->chosen)
		namer_fill_in(&report->namer, &(*recording)->names);
	if (request->annotated)
		return annotate_print(report, &inputs->chosen, request->annotated);
	request->form->print_recordings(report, &inputs->chosen);
	if (request->form->incidents == &folded_format)
		notice_doubts(&inputs->chosen);
	if (request->form->incidents == &text_format && inputs->others.count) {
		AUTO_FREE char *list = list_recordings(&inputs->others);
		fprintf(report->out, "\nOthers, for --recording or --event to choose:%s\n", list);
	}
	return NULL;
}

static struct error *write_anomalies(const struct report_form *form, const struct inputs *inputs,
				     FILE *out, size_t *count)
{
	struct error *err = NULL;
	for (size_t i = 0; form->print_anomalies && i < inputs->stores.count && !err; i++) {
		AUTO(store_close) struct store *store = NULL;
		err = store_open_to_read(inputs->stores.items[i], &store)
			      ?: form->print_anomalies(store, out, count);
	}
	return err;
}

static struct error *write_only_anomalies(const struct report_form *form,
					  const struct inputs *inputs, FILE *out)
{
	if (!form->print_anomalies)
		return error_hint(error_new("anomalies have no %s format", form->incidents->name),
				  "Use --format=text or --format=json.");
	size_t count = 0;
	struct error *err = write_anomalies(form, inputs, out, &count);
	if (!err && !count && form->incidents == &text_format)
		fputs("No anomalies.\n", out);
	return err;
}

// A script that reads the incidents of a store must not meet anything else.
static struct error *write_only_incidents(const struct inputs *inputs, struct feed *feed)
{
	if (inputs->chosen.count || inputs->others.count)
		notice("this shows incidents alone. For a recording, add --recording=last.");
	return write_incidents(feed, inputs);
}

static struct error *write_everything(const struct report_request *request,
				      const struct inputs *inputs, struct feed *feed)
{
	FILE *out = feed->report.out;
	size_t anomalies = 0;
	struct error *err = inputs->are_guarded ? write_incidents(feed, inputs) : NULL;
	if (err || (err = write_anomalies(request->form, inputs, out, &anomalies)))
		return err;
	bool has_written = inputs->are_guarded || anomalies;
	if (!inputs->chosen.count) // An empty store still gets a report.
		return has_written ? NULL : write_incidents(feed, inputs);
	if (has_written && feed->format == &text_format)
		fputc('\n', out);
	return write_recordings(request, &feed->report, inputs);
}

struct error *report_write(const struct report_request *request, FILE *out)
{
	bool wants_recordings = request->recording || request->event || request->annotated;
	bool is_for_scripts = request->form->incidents != &text_format;
	__attribute__((cleanup(inputs_free))) struct inputs inputs = { 0 };
	struct error *err = inputs_read(request, is_for_scripts && !wants_recordings, &inputs);
	if (err)
		return err;
	struct feed feed = {
		request->form->incidents,
		{ .out = out, .namer.debug_dir = request->debug_dir, .top = request->top },
	};
	if (request->wants_anomalies)
		err = write_only_anomalies(request->form, &inputs, out);
	else if (wants_recordings)
		err = inputs.chosen.count ? write_recordings(request, &feed.report, &inputs)
					  : no_such_recording(&inputs);
	else if (is_for_scripts && inputs.are_guarded)
		err = write_only_incidents(&inputs, &feed);
	else
		err = write_everything(request, &inputs, &feed);
	namer_free(&feed.report.namer);
	return err;
}
