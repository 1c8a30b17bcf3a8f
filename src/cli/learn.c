#include "base/clock.h"
#include "base/notice.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/option.h"
#include "cli/output.h"
#include "guard/enter/run/children.h"
#include "guard/enter/run/unguarded.h"
#include "guard/learn/ceiling.h"
#include "guard/learn/learner.h"
#include "guard/revise/finalize.h"
#include "model/profile/file.h"

#include <poll.h>
#include <sys/wait.h>

enum { OPTION_FLOOR = 256, OPTION_CEILING, OPTION_TRACE, OPTION_UNIT };

struct learn_choices {
	const char *profile_path;
	struct learn_options learn;
	int64_t ceiling_ns;
	char **command;
};

static const struct argp_option options[] = {
	{ "output", 'o', "PROFILE", 0, "Write the profile here" },
	{ "floor", OPTION_FLOOR, "DURATION", 0,
	  "Allow no threshold below this (default: 10ms; a bare number is milliseconds)" },
	{ "ceiling", OPTION_CEILING, "DURATION", 0,
	  "Allow no threshold above this (a bare number is milliseconds)" },
	{ "trace", OPTION_TRACE, "DURATION", 0,
	  "Trace this much load before timing starts (default: until it shows nothing new; a bare number is seconds)" },
	{ "unit", OPTION_UNIT, "FUNCTION", 0,
	  "Take each call of this function as a unit, instead of looking for a loop. Give a name, or FILE!0xOFFSET" },
	QUIET_OPTION,
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct learn_choices *chosen = state->input;
	switch (key) {
	case 'o':
		chosen->profile_path = option_output_file(state, value);
		return 0;
	case 'q':
		chosen->learn.is_quiet = true;
		return 0;
	case OPTION_FLOOR:
		chosen->learn.floor_ns = option_duration_ns(state, "--floor", value, NS_PER_MS);
		return 0;
	case OPTION_CEILING:
		chosen->ceiling_ns = option_duration_ns(state, "--ceiling", value, NS_PER_MS);
		return 0;
	case OPTION_TRACE:
		chosen->learn.trace_ns = option_duration_ns(state, "--trace", value, NS_PER_S);
		return 0;
	case OPTION_UNIT:
		chosen->learn.unit = value;
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = option_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		option_need_program(state, chosen->command);
		if (!chosen->profile_path)
			argp_error(state, "name the profile to write, with -o");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-o PROFILE -- PROGRAM [ARGUMENT...]",
	"Start a program, and learn what its requests are and how long each kind should take.\v"
	"Send it ordinary load, with all kinds of request mixed: some hundreds of requests or more, over 12 seconds or more. Then stop it, or press Ctrl-C.",
};

static void follow_program(struct children *children, const struct listener *listener,
			   struct learner *learner)
{
	struct shmem *shmem = listener->shmem;
	struct unguarded_search search = { 0 };
	// Between a launcher's exec and its program's agent, nobody is a member for a moment.
	const int64_t grace_ns = NS_PER_S;
	for (int64_t last_seen_ns = clock_now_ns(), wake_ns = 0;
	     children_remain() && clock_now_ns() - last_seen_ns < grace_ns;) {
		struct pollfd sources[] = { { listener->requests, POLLIN },
					    { children->signals, POLLIN } };
		struct timespec timeout = clock_timespec(MAX(wake_ns - clock_now_ns(), 0));
		ppoll(sources, LENGTH(sources), &timeout, NULL);
		children_step(children);
		if (learner_step(learner, &wake_ns) == LEARNER_TIMING)
			shmem->board->phase = PHASE_TIME;
		shmem_report_troubles(shmem);
		unguarded_search_step(&search, shmem, clock_now_ns());
		if (children->child || shmem_has_members(shmem))
			last_seen_ns = clock_now_ns();
	}
}

static struct error *learn(const struct learn_choices *chosen, const struct program *program)
{
	AUTO(shmem_free) struct shmem *shmem = NULL;
	CLEANUP(children_free) struct children children = { .signals = -1 };
	AUTO(listener_free) struct listener *listener = NULL;
	struct error *err =
		shmem_open(MAX_CLASSES, true, &shmem) ?: listener_open(shmem, getpid(), &listener);
	if (err)
		return err;
	AUTO(learner_free)
	struct learner *learner = learner_new(shmem, listener, &chosen->learn);
	if (!chosen->learn.is_quiet)
		notice("learning %s; send it ordinary load", chosen->command[0]);
	err = children_start(program, listener->address, &children);
	if (err)
		return err;
	follow_program(&children, listener, learner);

	AUTO(profile_free) struct profile *profile = NULL;
	err = learner_finish(learner, &profile);
	if (err && WIFEXITED(children.status) && WEXITSTATUS(children.status) &&
	    !children.end_signal)
		return error_wrap(err, "the program exited with status %d",
				  WEXITSTATUS(children.status));
	if (err)
		return err;
	profile->launcher = xstrdup(text_base_name(program->path));
	ceiling_apply(profile, chosen->ceiling_ns);
	finalize_profile(profile, &(struct build_paths){ 0 });
	err = profile_save(profile, chosen->profile_path);
	if (!err && !chosen->learn.is_quiet)
		notice("wrote %s, with %zu type%s; 'perfguard show' lists them",
		       chosen->profile_path, profile->types.count,
		       text_plural(profile->types.count));
	return err;
}

static int run(int argc, char **argv)
{
	struct learn_choices chosen = { .learn = { LOAD_SUPPLIED, .floor_ns = DEFAULT_FLOOR_NS } };
	command_parse(&learn_command, argc, argv, &chosen);
	AUTO(program_free) struct program *program = NULL;
	int unused_status;
	struct error *err = program_find(chosen.command, &program, &unused_status);
	if (!err)
		err = program_check(program);
	// Better to hear of it now than after the load has run.
	if (!err)
		err = output_check_replaceable(chosen.profile_path, KIND_PROFILE);
	if (!err)
		err = output_check_apart(chosen.profile_path, program->path, "program");
	return command_finish(err ?: learn(&chosen, program));
}

const struct command learn_command = {
	.name = "learn",
	.summary = "Learn a program's requests and their usual times",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_ERROR,
	.exits = "Exits 0 once the profile is written, and 2 if it found no unit or on an error.",
	.run = run,
};
