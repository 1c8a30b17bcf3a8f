#include "base/file.h"
#include "cli/command.h"
#include "cli/option.h"
#include "counters/explain/print.h"
#include "counters/explain/saved.h"

static const struct argp_option options[] = {
	FORMAT_OPTION("a line for each block"),
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	if (key == ARGP_KEY_NO_ARGS)
		argp_error(state, "name a file of perf stat output, or - for standard input");
	return option_parse_shared(key, value, state, state->input);
}

static const struct argp parser = {
	options, parse_option, "FILE...",
	"Say what limits a program's speed, from saved output of 'perf stat': as text, with -x or -j, "
	"with -I or -r, in any locale.\v"
	"A FILE of - is standard input."
};

static struct error *explain_file(const char *path, bool as_json, bool says_name)
{
	AUTO(fclose) FILE *file = NULL;
	struct error *err = lines_open_file(path, &file);
	if (err)
		return err;
	AUTO_LINES struct lines lines = { file, lines_name_of(path) };
	AUTO_FREE char *name = text_printable(lines.name);
	AUTO_BLOCK struct count_block block = count_block_new();
	size_t blocks = 0;
	for (; !(err = saved_next_block(&lines, &block)) && block.counts.count; blocks++) {
		if (as_json) {
			AUTO_JSON json_t *line = explain_json(&block);
			json_object_set_new(line, "file", json_text(path));
			json_print_line(line, stdout);
			continue;
		}
		if (says_name && !blocks)
			printf("==> %s <==\n", name);
		explain_print_text(&block, stdout);
	}
	if (err || blocks)
		return err;
	return error_hint(
		error_new("%s holds no output of perf stat", lines.name),
		"perf stat writes to standard error: save that with 'perf stat -o FILE' or '2>FILE'.");
}

static int run(int argc, char **argv)
{
	struct shared_choices chosen = { 0 };
	command_parse(&explain_command, argc, argv, &chosen);
	bool has_several = chosen.operands[1] != NULL;
	int status = EXIT_SUCCESS;
	for (char **path = chosen.operands; *path && !ferror(stdout); path++)
		status = command_finish(explain_file(*path, chosen.as_json, has_several)) ?: status;
	return status;
}

const struct command explain_command = {
	.name = "explain",
	.summary = "Diagnose saved output of perf stat",
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
