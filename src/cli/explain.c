#include "base/file.h"
#include "cli/command.h"
#include "counters/explain/print.h"
#include "counters/explain/saved.h"

static struct {
	bool as_json;
	char **paths;
} chosen;

static const struct option_row options[] = {
	FORMAT_OPTION(&chosen.as_json, "a line for each block"),
	{ 0 },
};

static struct error *explain_file(const char *path, bool says_name)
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
		if (chosen.as_json) {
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

static int run(void)
{
	bool has_several = chosen.paths[1] != NULL;
	int status = EXIT_SUCCESS;
	for (char **path = chosen.paths; *path && !ferror(stdout); path++)
		status = command_finish(explain_file(*path, has_several)) ?: status;
	return status;
}

const struct command explain_command = {
	.name = "explain",
	.summary = "Diagnose saved output of perf stat",
	.usage = "FILE...",
	.description =
		"Say what limits a program's speed, from saved output of 'perf stat': as text, with -x or -j, "
		"with -I or -r, in any locale.\v"
		"A FILE of - is standard input.",
	.options = { options },
	.operands = { .all = &chosen.paths,
		      .if_none = "name a file of perf stat output, or - for standard input" },
	.run = run,
};
