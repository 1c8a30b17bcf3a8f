#include "cli/command.h"
#include "cli/whole_number.h"
#include "report/format.h"
#include "store/writer.h"

#include <errno.h>

enum { OPTION_ANOMALIES = 256 };

struct options {
	struct report_request request;
	char *debug_dir;
};

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0,
	  "text (the default); json, a line for each incident or recording; folded, for flame graph tools; or svg, a flame graph" },
	{ "debug-dir", 'd', "DIR", 0,
	  "Look here too for debug files that name stripped functions" },
	{ "anomalies", OPTION_ANOMALIES, 0, 0, "Show only what 'perfguard detect watch' found" },
	{ 0, 0, 0, 0, "For recordings:" },
	{ "recording", 'r', "WHICH", 0,
	  "Show no incidents, but this recording: a number, last or all" },
	{ "event", 'e', "EVENT", 0, "Show only the samples of this event" },
	{ "top", 'n', "N", 0, "Show the N hottest functions (default: 20; in JSON, all)" },
	{ "annotate", 'a', "FUNCTION", 0, "Show the samples of each instruction in this function" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	struct report_request *request = &chosen->request;
	switch (key) {
	case 'f':
		request->form = report_form_named(value);
		if (!request->form)
			argp_error(state, "--format takes text, json, folded or svg");
		return 0;
	case 'd':
		free(chosen->debug_dir);
		request->debug_dir = chosen->debug_dir =
			realpath(value, NULL); // libdw takes a relative one as beside the module.
		if (!chosen->debug_dir)
			argp_failure(state, EXIT_ERROR, errno, "cannot use --debug-dir");
		return 0;
	case 'r':
		request->recording =
			strcmp(value, "last") == 0 ? RECORDING_LAST
			: strcmp(value, "all") == 0
				? RECORDING_ALL
				: whole_number_parse(state, "--recording", value, INT64_MAX);
		return 0;
	case 'e':
		request->event = value;
		return 0;
	case 'n':
		request->top = whole_number_parse(state, "--top", value, INT64_MAX);
		return 0;
	case 'a':
		request->annotated = value;
		return 0;
	case OPTION_ANOMALIES:
		request->wants_anomalies = true;
		return 0;
	case ARGP_KEY_SUCCESS:
		if (request->annotated && request->form != report_form_named("text"))
			argp_error(state, "--annotate prints text, and takes no other --format");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "[STORE|PERF.DATA...]",
	"List the incidents in stores, grouped by culprit, the costliest first, and the hot functions of the last recording.\v"
	"The default is " DEFAULT_STORE
	", and - reads what 'perf record -o -' writes. A store may be read while it is being written. "
	"Once 'perfguard run' has used a store, formats other than text give only its incidents, unless asked for more."
};

static int run(int argc, char **argv)
{
	struct options chosen = { .request.form = report_form_named("text") };
	int first;
	argp_parse(&parser, argc, argv, 0, &first, &chosen);
	AUTO_FREE char *debug_dir = chosen.debug_dir;
	char *default_paths[] = { DEFAULT_STORE };
	chosen.request.paths = first < argc ? argv + first : default_paths;
	chosen.request.path_count = MAX(argc - first, 1);
	return command_finish(report_write(&chosen.request, stdout));
}

const struct command report_command = { "report", "Explain incidents and recordings", EXIT_ERROR,
					run };
