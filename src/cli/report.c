#include "report/report.h"
#include "base/clock.h"
#include "base/time_range.h"
#include "cli/command.h"
#include "model/store/writer.h"
#include "report/html/html.h"

#include <errno.h>

#define CAUSE_CHOICES "on-cpu|blocked|paging|preempted|stopped|unknown"

static struct {
	struct report_options options;
	const char *format;
	char *cited_store; // From --incident STORE:ID.
	char **paths;	   // NULL if none is named.
} chosen = { .format = "text" };

static struct time_range parse_time(struct argp_state *state, const char *option, const char *text)
{
	struct time_range range = { 0 };
	if (!time_range_parse(text, clock_ns(CLOCK_REALTIME), &range))
		argp_error(
			state,
			"%s takes a span before now, such as 15m, 2h or 3d; a date, such as 2025-03-01; or a time, such as 2025-03-01T14:30:00Z",
			option);
	return range;
}

static void parse_since(struct argp_state *state, char *text)
{
	chosen.options.filter.has_since = true;
	chosen.options.filter.since_ns = parse_time(state, "--since", text).first_ns;
}

static void parse_until(struct argp_state *state, char *text)
{
	chosen.options.filter.has_until = true;
	chosen.options.filter.until_ns = parse_time(state, "--until", text).last_ns;
}

static void parse_causes(struct argp_state *state, char *list)
{
	AUTO_FREE char *lower = text_to_lower(xstrdup(list));
	for (char *rest = lower, *word; (word = strsep(&rest, ","));) {
		option_check_choice(state, "--cause", word, CAUSE_CHOICES);
		for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
			if (strcmp(word, cause_name(cause)) == 0)
				chosen.options.filter.causes |= 1U << cause;
	}
}

static void parse_incident(struct argp_state *state, char *text)
{
	const char *colon = strrchr(text, ':');
	free(chosen.cited_store);
	chosen.cited_store = colon ? xasprintf("%.*s", (int)(colon - text), text) : NULL;
	if (!option_read_id(colon ? colon + 1 : text, INT64_MAX, &chosen.options.filter.id))
		argp_error(state, "--incident takes one id, such as 7 or web1.db:7");
}

static void parse_recording(struct argp_state *state, char *text)
{
	if (strcmp(text, "last") == 0)
		chosen.options.recording = RECORDING_LAST;
	else if (strcmp(text, "all") == 0)
		chosen.options.recording = RECORDING_ALL;
	else if (!option_read_id(text, INT64_MAX, &chosen.options.recording))
		argp_error(state, "--recording takes a number, last or all");
}

// In full, since libdw takes a relative path as beside the module.
static void parse_debug_dir(struct argp_state *state, char *path)
{
	static char full[PATH_MAX];
	AUTO_FREE char *folder = xasprintf("%s/", path); // So that a file is refused.
	chosen.options.debug_dir = realpath(*path ? folder : path, full);
	if (!chosen.options.debug_dir)
		argp_failure(state, EXIT_ERROR, errno, "cannot use --debug-dir %s", path);
}

static void check_options(struct argp_state *state)
{
	const struct report_options *options = &chosen.options;
	const struct filter *filter = &options->filter;
	bool is_text = strcmp(chosen.format, "text") == 0;
	if (options->annotated && !is_text)
		argp_error(state, "--annotate prints text, and takes no other --format");
	if (options->is_unredacted && !(filter->id && is_text))
		argp_error(state,
			   "--unredacted is for the text of --incident; nothing else is redacted");
	if (filter->has_since && filter->has_until && filter->since_ns > filter->until_ns)
		argp_error(
			state,
			"--since is later than --until. A span counts back from now, as in --since 2h --until 1h");
	if (filter_needs_incidents(filter) &&
	    (options->recording || options->event || options->annotated))
		argp_error(state, "of the filters, only --since and --until apply to recordings");
	if (filter_is_set(filter) && options->wants_anomalies)
		argp_error(state, "filters do not apply to --anomalies");
}

static const struct option_row option_rows[] = {
	{ "format", 'f', "text|json|html|csv|pprof|trace|folded|svg",
	  "Print text (the default); JSON, a line for each incident or recording; a page to share, which also shows profiles and the JSON of diff, audit and 'detect eval'; CSV; a pprof profile; a trace for Perfetto; folded stacks; or a flame graph",
	  .choice = &chosen.format },
	{ "debug-dir", 'd', "DIR", "Look here too for debug files that name stripped functions",
	  .parse = parse_debug_dir },
	{ "anomalies", 0, NULL, "Show only what 'perfguard detect watch' found",
	  .flag = &chosen.options.wants_anomalies },
	{ .help = "Which incidents (--type, --cause, --culprit and --host may be repeated, and a NAME may hold * and ?):" },
	{ "since", 0, "TIME",
	  "From this time on: 15m (ago), 2025-03-01, or 2025-03-01T14:30:00Z. Without a zone it is UTC",
	  .parse = parse_since },
	{ "until", 0, "TIME", "Up to this time, or to the end of this date", .parse = parse_until },
	{ "type", 0, "NAME", "Of this type, or untyped, or backlog",
	  .each = &chosen.options.filter.types },
	{ "cause", 0, CAUSE_CHOICES, "With this cause", .parse = parse_causes },
	{ "culprit", 0, "NAME", "Held by this function, or FILE!function",
	  .each = &chosen.options.filter.culprits },
	{ "host", 0, "NAME", "From this host", .each = &chosen.options.filter.hosts },
	{ "incident", 'i', "[STORE:]ID", "Just this one, in full, as text for a bug report",
	  .parse = parse_incident },
	{ "unredacted", 0, NULL,
	  "With --incident, also give the host, the peer, the request and paths",
	  .flag = &chosen.options.is_unredacted },
	{ .help = "For recordings:" },
	{ "recording", 'r', "WHICH", "Show no incidents, but this recording: a number, last or all",
	  .parse = parse_recording },
	{ "event", 'e', "EVENT", "Show only the samples of this event",
	  .text = &chosen.options.event },
	{ "top", 'n', "N",
	  "Show the N hottest functions (default: 20; in JSON and CSV, all), or N hosts of each culprit (default: 10)",
	  .count = &chosen.options.top, .least = 1, .most = INT64_MAX },
	{ "annotate", 'a', "FUNCTION", "Show the samples of each instruction in this function",
	  .text = &chosen.options.annotated },
	{ 0 },
};

static int run(void)
{
	struct report_options options = chosen.options;
	char *only_path[] = { chosen.cited_store ?: DEFAULT_STORE, NULL };
	options.paths = chosen.paths && !chosen.cited_store ? chosen.paths : only_path;
	while (options.paths[options.path_count])
		options.path_count++;
	options.format = report_format_named(chosen.format);
	bool as_html = strcmp(chosen.format, "html") == 0;
	return command_finish((as_html ? html_write_report : report_write)(&options, stdout));
}

const struct command report_command = {
	.name = "report",
	.summary = "Explain incidents and recordings",
	.usage = "[STORE|PERF.DATA...]",
	.description =
		"List the incidents in stores, of one host or many, grouped by culprit, the costliest first, and the hot functions of the last recording.\v"
		"The default STORE is " DEFAULT_STORE
		", and - reads what 'perf record -o -' writes. A store may be read while it is being written. "
		"Once 'perfguard run' has used a store, formats other than text give only its incidents, unless asked for more.",
	.options = { option_rows, check_options },
	.operands = { .all = &chosen.paths },
	.run = run,
};
