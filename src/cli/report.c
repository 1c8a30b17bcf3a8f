#include "cli/command.h"
#include "report/format.h"
#include "store/writer.h"

#include <errno.h>

struct options {
	const struct format *format;
	char *debug_dir;
};

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0,
	  "text (the default); json, a line for each incident; or folded, for flame graph tools" },
	{ "debug-dir", 'd', "DIR", 0,
	  "Look here too for debug files that name stripped functions" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case 'f':
		chosen->format = format_named(value);
		if (!chosen->format)
			argp_error(state, "--format takes text, json or folded");
		return 0;
	case 'd':
		free(chosen->debug_dir);
		chosen->debug_dir =
			realpath(value, NULL); // libdw takes a relative one as beside the module.
		if (!chosen->debug_dir)
			argp_failure(state, EXIT_ERROR, errno, "cannot use --debug-dir");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "[STORE...]",
	"List the incidents in stores, grouped by culprit, the costliest first. The default is " DEFAULT_STORE
	". A store may be read while it is being written."
};

static int run(int argc, char **argv)
{
	struct options chosen = { .format = &text_format };
	int first;
	argp_parse(&parser, argc, argv, 0, &first, &chosen);
	AUTO_FREE char *debug_dir = chosen.debug_dir;
	char *default_paths[] = { DEFAULT_STORE };
	return command_finish(report_write(chosen.format,
					   first < argc ? argv + first : default_paths,
					   MAX(argc - first, 1), debug_dir, stdout));
}

const struct command report_command = { "report", "Explain the incidents in a store", EXIT_ERROR,
					run };
