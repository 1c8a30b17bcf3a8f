#include "cli/detect.h"

#include "base/notice.h"

static const struct command *const parts[] = { &detect_collect_command, &detect_train_command,
					       &detect_score_command,	&detect_watch_command,
					       &detect_eval_command,	&detect_returns_command };

struct error *detect_fit_to_model(struct dataset *data, const struct model *model, const char *name)
{
	struct error *err = dataset_conform(data, &model->origin, &model->left_out);
	if (!err)
		return NULL;
	return error_hint(
		error_wrap(err, "the model does not fit %s", name),
		"Collect as the model's training data was collected, or train another model.");
}

static void print_usage(FILE *out)
{
	fputs("Usage: perfguard detect COMMAND [OPTION...] [ARGUMENT...]\n"
	      "Learns a healthy program's counts, and tells when its behaviour changes.\n"
	      "This is a signal, not a security boundary.\n\n",
	      out);
	for (size_t i = 0; i < LENGTH(parts); i++)
		fprintf(out, "  %-8s %s\n", parts[i]->name, parts[i]->summary);
	fputs("\n'perfguard detect COMMAND --help' describes each.\n", out);
}

static int run(int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : "";
	for (size_t i = 0; i < LENGTH(parts); i++) {
		if (strcmp(word, parts[i]->name) == 0) {
			AUTO_FREE char *name = argv[1] = xasprintf("perfguard detect %s", word);
			argp_err_exit_status = parts[i]->usage_status;
			return parts[i]->run(argc - 1, argv + 1);
		}
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "--usage") == 0 ||
	    strcmp(word, "-h") == 0 || strcmp(word, "-?") == 0) {
		print_usage(stdout);
		return command_finish(NULL);
	}
	if (*word)
		notice("there is no command 'detect %s'", word);
	print_usage(stderr);
	return EXIT_ERROR;
}

const struct command detect_command = { "detect", "Tell when a program's counts become abnormal",
					EXIT_ERROR, run };
