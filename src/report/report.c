#include "report/report.h"

#include "base/notice.h"
#include "report/input/pipeline.h"
#include "report/provenance.h"
#include "report/text/text.h"

#include <inttypes.h>

const struct format *report_format_named(const char *name)
{
	static const struct format *const formats[] = {
		&text_format, &json_format,  &folded_format, &svg_format,
		&csv_format,  &pprof_format, &trace_format,
	};
	for (size_t i = 0; i < LENGTH(formats); i++)
		if (strcmp(formats[i]->name, name) == 0)
			return formats[i];
	return NULL;
}

void report_free(struct report *report)
{
	namer_free(&report->namer);
	hosts_free(&report->hosts);
}

void report_write_incidents(struct report *report, const struct filter *filter,
			    const struct format *format)
{
	if (!pipeline_run(report, filter, format) && report->filtered_out)
		inventory_print(report, format == &text_format ? report->out : stderr);
}

// A line for each of the latest. The result is the caller's.
static char *list_recordings(const recording_vec *recordings)
{
	enum { MOST_LISTED = 10 };
	char *list;
	FILE *out = xopen_memstream(&list);
	size_t first = recordings->count - MIN(recordings->count, MOST_LISTED);
	for (size_t i = first; i < recordings->count; i++) {
		const struct recording *it = recordings->items[i];
		AUTO_FREE char *summary = provenance_summary(it);
		if (it->id)
			fprintf(out, "\n   %" PRId64 ". %s: %s, at %.19sZ", it->id, it->command,
				summary, text_time(it->time_ns).text);
		else
			fprintf(out, "\n   %s", summary);
	}
	fclose(out);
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
static void warn_of_provenance(const recording_vec *recordings)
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

static struct error *write_recordings(const struct report_options *options, struct report *report)
{
	const struct inputs *inputs = report->inputs;
	const struct format *format = options->format;
	if (!inputs->chosen.count)
		return no_such_recording(inputs);
	if (!format->print_recordings)
		return error_hint(
			error_new(
				"a recording has no %s format: it does not keep each sample's time",
				format->name),
			"Use --format=pprof or --format=svg.");
	VEC_EACH(recording, &inputs->chosen)
		namer_fill_in(&report->namer, &(*recording)->names);
	if (options->annotated)
		return annotate_print(report, &inputs->chosen, options->annotated);
	format->print_recordings(report, &inputs->chosen);
	if (format->lacks_provenance)
		warn_of_provenance(&inputs->chosen);
	if (format == &text_format && inputs->others.count) {
		AUTO_FREE char *list = list_recordings(&inputs->others);
		fprintf(report->out, "\nOthers, for --recording or --event to choose:%s\n", list);
	}
	return NULL;
}

// In text, an empty line sets each part of a report apart from the one before.
static void start_part(const struct format *format, FILE *out, bool *has_written)
{
	if (*has_written && format == &text_format)
		fputc('\n', out);
	*has_written = true;
}

static void write_anomalies(const struct format *format, struct inputs *inputs, FILE *out,
			    bool *has_written)
{
	VEC_EACH(path, &inputs->stores) {
		AUTO_JSON json_t *anomalies = inputs_read_anomalies(inputs, *path);
		if (!json_array_size(anomalies))
			continue;
		start_part(format, out, has_written);
		format->print_anomalies(anomalies, out);
	}
}

static struct error *write_only_anomalies(const struct format *format, struct inputs *inputs,
					  FILE *out)
{
	if (!format->print_anomalies)
		return error_hint(error_new("anomalies have no %s format", format->name),
				  "Use --format=text or --format=json.");
	bool has_written = false;
	write_anomalies(format, inputs, out, &has_written);
	if (!has_written && format == &text_format)
		fputs("No anomalies.\n", out);
	return NULL;
}

static struct error *write_everything(const struct report_options *options, struct report *report)
{
	struct inputs *inputs = report->inputs;
	bool has_written = inputs->are_guarded;
	if (inputs->are_guarded)
		report_write_incidents(report, &options->filter, options->format);
	if (options->format->print_anomalies)
		write_anomalies(options->format, inputs, report->out, &has_written);
	if (inputs->chosen.count) {
		start_part(options->format, report->out, &has_written);
		return write_recordings(options, report);
	}
	if (has_written)
		return NULL;
	if (options->format == &text_format && inputs->stores.count)
		notice("no program has been guarded with this store yet.");
	// An empty store still gets a report.
	report_write_incidents(report, &options->filter, options->format);
	return NULL;
}

static struct error *write_report(const struct report_options *options, struct report *report)
{
	struct inputs *inputs = report->inputs;
	bool wants_recordings = options->recording || options->event || options->annotated;
	bool is_for_scripts = options->format != &text_format;
	bool is_filtered = filter_is_set(&options->filter);
	struct error *err =
		inputs_read(options, (is_for_scripts || is_filtered) && !wants_recordings, inputs);
	if (err)
		return err;
	bool has_recordings = inputs->chosen.count || inputs->others.count;
	if (options->wants_anomalies)
		return write_only_anomalies(options->format, inputs, report->out);
	if (options->filter.id && !is_for_scripts)
		return bug_report_write(options, report);
	bool has_only_times = is_filtered && !filter_needs_incidents(&options->filter);
	if (wants_recordings || (has_only_times && has_recordings && !inputs->are_guarded))
		return write_recordings(options, report);
	// A script that reads the incidents of a store must not meet anything else.
	if (!is_filtered && !(is_for_scripts && inputs->are_guarded))
		return write_everything(options, report);
	if (has_recordings)
		notice("this shows incidents alone. For a recording, add --recording=last.");
	report_write_incidents(report, &options->filter, options->format);
	return NULL;
}

static bool takes_colour(FILE *out)
{
	const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
	return isatty(fileno(out)) && !(refusal && *refusal) &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}

struct error *report_write(const struct report_options *options, FILE *out)
{
	if (options->format->is_binary && isatty(fileno(out)))
		return error_hint(
			error_new("--format=%s is binary, and is not written to a terminal",
				  options->format->name),
			"Send it to a file, as with '>profile.pb.gz'.");
	CLEANUP(inputs_free) struct inputs inputs = { 0 };
	CLEANUP(report_free)
	struct report report = {
		.inputs = &inputs,
		.out = out,
		.is_coloured = takes_colour(out),
		.namer.debug_dir = options->debug_dir,
		.top = options->top,
	};
	struct error *err = write_report(options, &report) ?: report.failure;
	fflush(out); // So that a complaint comes last, where it is seen.
	return err ?: inputs_verdict(&inputs);
}
