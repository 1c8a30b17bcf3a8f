#include "report/format.h"

#include "base/notice.h"
#include "report/annotate.h"
#include "report/anomalies.h"
#include "report/feed.h"
#include "report/hot.h"
#include "report/inventory.h"
#include "report/provenance.h"
#include "report/single.h"

#include <inttypes.h>

struct report_form {
	const struct format *incidents;
	// Either may be NULL.
	void (*print_recordings)(struct report *report, const recording_vec *recordings);
	struct error *(*print_anomalies)(const struct store *store, FILE *out, size_t *count);
	bool is_binary;
};

const struct report_form *report_form_named(const char *name)
{
	static const struct report_form forms[] = {
		{ &text_format, hot_print_text, anomalies_print_text },
		{ &json_format, hot_print_json, anomalies_print_json },
		{ &folded_format, folded_print_recordings },
		{ &svg_format, svg_print_recordings },
		{ &csv_format, csv_print_recordings },
		{ &pprof_format, pprof_print_recordings, .is_binary = true },
		{ &trace_format },
	};
	for (size_t i = 0; i < LENGTH(forms); i++)
		if (strcmp(forms[i].incidents->name, name) == 0)
			return &forms[i];
	return NULL;
}

static void write_incidents(const struct report_request *request, struct report *report,
			    struct inputs *inputs)
{
	const struct format *format = request->form->incidents;
	uint64_t count = feed_incidents(inputs, &request->filter, format, report);
	if (format->finish)
		format->finish(report);
	namer_free(&report->namer); // The inventory needs its descriptors.
	if (!count && report->filtered_out)
		inventory_print(inputs, request->debug_dir,
				format == &text_format ? report->out : stderr);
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
		list = it->id ? xasprintf("%s\n   %" PRId64 ". %s: %s, at %.19sZ", before, it->id,
					  it->command, summary, text_time(it->time_ns).text)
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
	return error_hint(error_new("no recording fits --recording, --event or the times"),
			  "Choose among:%s", list);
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
	const struct format *format = request->form->incidents;
	if (!inputs->chosen.count)
		return no_such_recording(inputs);
	if (!request->form->print_recordings)
		return error_hint(
			error_new(
				"a recording has no %s format: it does not keep each sample's time",
				format->name),
			"Use --format=pprof or --format=svg.");
	VEC_EACH(recording, &inputs->chosen)
		namer_fill_in(&report->namer, &(*recording)->names);
	if (request->annotated)
		return annotate_print(report, &inputs->chosen, request->annotated);
	request->form->print_recordings(report, &inputs->chosen);
	if (format == &folded_format || format == &csv_format || format == &pprof_format)
		notice_doubts(&inputs->chosen);
	if (format == &text_format && inputs->others.count) {
		AUTO_FREE char *list = list_recordings(&inputs->others);
		fprintf(report->out, "\nOthers, for --recording or --event to choose:%s\n", list);
	}
	return NULL;
}

// Returns how many there were.
static size_t write_anomalies(const struct report_form *form, struct inputs *inputs, FILE *out)
{
	size_t count = 0;
	for (size_t i = 0; form->print_anomalies && i < inputs->stores.count; i++) {
		const char *path = inputs->stores.items[i];
		AUTO(store_close) struct store *store = NULL;
		inputs_skip(inputs, path,
			    store_open_to_read(path, &store)
				    ?: form->print_anomalies(store, out, &count));
	}
	return count;
}

static struct error *write_only_anomalies(const struct report_form *form, struct inputs *inputs,
					  FILE *out)
{
	if (!form->print_anomalies)
		return error_hint(error_new("anomalies have no %s format", form->incidents->name),
				  "Use --format=text or --format=json.");
	if (!write_anomalies(form, inputs, out) && form->incidents == &text_format)
		fputs("No anomalies.\n", out);
	return NULL;
}

static struct error *write_everything(const struct report_request *request, struct report *report,
				      struct inputs *inputs)
{
	if (inputs->are_guarded)
		write_incidents(request, report, inputs);
	bool has_written =
		write_anomalies(request->form, inputs, report->out) || inputs->are_guarded;
	if (!has_written && !inputs->chosen.count) // An empty store still gets a report.
		write_incidents(request, report, inputs);
	if (!inputs->chosen.count)
		return NULL;
	if (has_written && request->form->incidents == &text_format)
		fputc('\n', report->out);
	return write_recordings(request, report, inputs);
}

static struct error *write_report(const struct report_request *request, struct report *report,
				  struct inputs *inputs)
{
	bool wants_recordings = request->recording || request->event || request->annotated;
	bool is_for_scripts = request->form->incidents != &text_format;
	bool is_filtered = filter_is_set(&request->filter);
	struct error *err =
		inputs_read(request, (is_for_scripts || is_filtered) && !wants_recordings, inputs);
	if (err)
		return err;
	bool has_recordings = inputs->chosen.count || inputs->others.count;
	if (request->wants_anomalies)
		return write_only_anomalies(request->form, inputs, report->out);
	if (request->filter.id && !is_for_scripts)
		return single_write(request, report, inputs);
	if (wants_recordings || (is_filtered && has_recordings && !inputs->are_guarded &&
				 !filter_needs_incidents(&request->filter)))
		return write_recordings(request, report, inputs);
	// A script that reads the incidents of a store must not meet anything else.
	if (!is_filtered && !(is_for_scripts && inputs->are_guarded))
		return write_everything(request, report, inputs);
	if (has_recordings)
		notice("this shows incidents alone. For a recording, add --recording=last.");
	write_incidents(request, report, inputs);
	return NULL;
}

static bool takes_colour(FILE *out)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	return isatty(fileno(out)) && !(refusal && *refusal) &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}

struct error *report_write(const struct report_request *request, FILE *out)
{
	if (request->form->is_binary && isatty(fileno(out)))
		return error_hint(
			error_new("--format=%s is binary, and is not written to a terminal",
				  request->form->incidents->name),
			"Send it to a file, as with '>profile.pb.gz'.");
	__attribute__((cleanup(inputs_free))) struct inputs inputs = { 0 };
	struct report report = {
		.out = out,
		.is_coloured = takes_colour(out),
		.namer.debug_dir = request->debug_dir,
		.top = request->top,
	};
	struct error *err = write_report(request, &report, &inputs);
	namer_free(&report.namer);
	hosts_free(&report.hosts);
	fflush(out); // So that a complaint comes last, where it is seen.
	return err ?: inputs_verdict(&inputs);
}
