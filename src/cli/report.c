#include "report/report.h"
#include "base/clock.h"
#include "base/time_range.h"
#include "cli/command.h"
#include "cli/option.h"
#include "model/store/writer.h"
#include "report/html/html.h"

#include <errno.h>

enum {
	OPTION_ANOMALIES = 256,
	OPTION_SINCE,
	OPTION_UNTIL,
	OPTION_TYPE,
	OPTION_CAUSE,
	OPTION_CULPRIT,
	OPTION_HOST,
	OPTION_UNREDACTED,
};

struct report_choices {
	struct report_options options;
	char *debug_dir;
	char *cited_store; // From --incident STORE:ID.
	char **paths;	   // NULL if none is named.
	bool as_html;
};

static const struct argp_option option_table[] = {
	{ "format", 'f', "text|json|html|csv|pprof|trace|folded|svg", 0,
	  "Print text (the default); JSON, a line for each incident or recording; a page to share, which also shows profiles and the JSON of diff, audit and 'detect eval'; CSV; a pprof profile; a trace for Perfetto; folded stacks; or a flame graph" },
	{ "debug-dir", 'd', "DIR", 0,
	  "Look here too for debug files that name stripped functions" },
	{ "anomalies", OPTION_ANOMALIES, 0, 0, "Show only what 'perfguard detect watch' found" },
	{ 0, 0, 0, 0,
	  "Which incidents (--type, --cause, --culprit and --host may be repeated, and a NAME may hold * and ?):" },
	{ "since", OPTION_SINCE, "TIME", 0,
	  "From this time on: 15m (ago), 2025-03-01, or 2025-03-01T14:30:00Z. Without a zone it is UTC" },
	{ "until", OPTION_UNTIL, "TIME", 0, "Up to this time, or to the end of this date" },
	{ "type", OPTION_TYPE, "NAME", 0, "Of this type, or untyped, or backlog" },
	{ "cause", OPTION_CAUSE, "on-cpu|blocked|paging|preempted|stopped|unknown", 0,
	  "With this cause" },
	{ "culprit", OPTION_CULPRIT, "NAME", 0, "Held by this function, or FILE!function" },
	{ "host", OPTION_HOST, "NAME", 0, "From this host" },
	{ "incident", 'i', "[STORE:]ID", 0, "Just this one, in full, as text for a bug report" },
	{ "unredacted", OPTION_UNREDACTED, 0, 0,
	  "With --incident, also give the host, the peer and paths" },
	{ 0, 0, 0, 0, "For recordings:" },
	{ "recording", 'r', "WHICH", 0,
	  "Show no incidents, but this recording: a number, last or all" },
	{ "event", 'e', "EVENT", 0, "Show only the samples of this event" },
	{ "top", 'n', "N", 0,
	  "Show the N hottest functions (default: 20; in JSON and CSV, all), or N hosts of each culprit (default: 10)" },
	{ "annotate", 'a', "FUNCTION", 0, "Show the samples of each instruction in this function" },
	{ 0 },
};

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

static unsigned parse_causes(struct argp_state *state, const char *list)
{
	AUTO_FREE char *lower = text_to_lower(xstrdup(list));
	unsigned causes = 0;
	for (char *rest = lower, *word; (word = strsep(&rest, ","));) {
		option_check_choice(state, "--cause", word);
		for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
			if (strcmp(word, cause_name(cause)) == 0)
				causes |= 1U << cause;
	}
	return causes;
}

static void parse_incident(struct argp_state *state, struct report_choices *chosen,
			   const char *text)
{
	const char *colon = strrchr(text, ':');
	free(chosen->cited_store);
	chosen->cited_store = colon ? xasprintf("%.*s", (int)(colon - text), text) : NULL;
	if (!option_read_id(colon ? colon + 1 : text, INT64_MAX, &chosen->options.filter.id))
		argp_error(state, "--incident takes one id, such as 7 or web1.db:7");
}

static int64_t parse_recording(struct argp_state *state, const char *text)
{
	if (strcmp(text, "last") == 0)
		return RECORDING_LAST;
	if (strcmp(text, "all") == 0)
		return RECORDING_ALL;
	int64_t id = 0;
	if (!option_read_id(text, INT64_MAX, &id))
		argp_error(state, "--recording takes a number, last or all");
	return id;
}

// In full, since libdw takes a relative path as beside the module. The result is the caller's.
static char *parse_debug_dir(struct argp_state *state, const char *path)
{
	AUTO_FREE char *folder = xasprintf("%s/", path); // So that a file is refused.
	char *full = realpath(*path ? folder : path, NULL);
	if (!full)
		argp_failure(state, EXIT_ERROR, errno, "cannot use --debug-dir %s", path);
	return full;
}

static void check_together(struct argp_state *state, const struct report_options *options)
{
	const struct filter *filter = &options->filter;
	bool is_text = options->format == report_format_named("text");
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

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct report_choices *chosen = state->input;
	struct report_options *options = &chosen->options;
	struct filter *filter = &options->filter;
	switch (key) {
	case 'f':
		option_check_choice(state, "--format", value);
		options->format = report_format_named(value);
		chosen->as_html = strcmp(value, "html") == 0;
		return 0;
	case 'd':
		free(chosen->debug_dir);
		options->debug_dir = chosen->debug_dir = parse_debug_dir(state, value);
		return 0;
	case 'r':
		options->recording = parse_recording(state, value);
		return 0;
	case 'e':
		options->event = value;
		return 0;
	case 'n':
		options->top = option_count(state, "--top", value, 1, INT64_MAX);
		return 0;
	case 'a':
		options->annotated = value;
		return 0;
	case OPTION_ANOMALIES:
		options->wants_anomalies = true;
		return 0;
	case OPTION_SINCE:
		filter->has_since = true;
		filter->since_ns = parse_time(state, "--since", value).first_ns;
		return 0;
	case OPTION_UNTIL:
		filter->has_until = true;
		filter->until_ns = parse_time(state, "--until", value).last_ns;
		return 0;
	case OPTION_TYPE:
		vec_push(&filter->types, value);
		return 0;
	case OPTION_CAUSE:
		filter->causes |= parse_causes(state, value);
		return 0;
	case OPTION_CULPRIT:
		vec_push(&filter->culprits, value);
		return 0;
	case OPTION_HOST:
		vec_push(&filter->hosts, value);
		return 0;
	case 'i':
		parse_incident(state, chosen, value);
		return 0;
	case OPTION_UNREDACTED:
		options->is_unredacted = true;
		return 0;
	case ARGP_KEY_ARG:
		chosen->paths = option_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		check_together(state, options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	option_table, parse_option, "[STORE|PERF.DATA...]",
	"List the incidents in stores, of one host or many, grouped by culprit, the costliest first, and the hot functions of the last recording.\v"
	"The default STORE is " DEFAULT_STORE
	", and - reads what 'perf record -o -' writes. A store may be read while it is being written. "
	"Once 'perfguard run' has used a store, formats other than text give only its incidents, unless asked for more."
};

static int run(int argc, char **argv)
{
	struct report_choices chosen = { .options.format = report_format_named("text") };
	command_parse(&report_command, argc, argv, &chosen);
	AUTO_FREE char *debug_dir = chosen.debug_dir;
	AUTO_FREE char *cited_store = chosen.cited_store;
	char *only_path[] = { cited_store ?: DEFAULT_STORE, NULL };
	chosen.options.paths = chosen.paths && !cited_store ? chosen.paths : only_path;
	while (chosen.options.paths[chosen.options.path_count])
		chosen.options.path_count++;
	struct error *err =
		(chosen.as_html ? html_write_report : report_write)(&chosen.options, stdout);
	filter_free(&chosen.options.filter);
	return command_finish(err);
}

const struct command report_command = {
	.name = "report",
	.summary = "Explain incidents and recordings",
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
