#include "base/clock.h"
#include "base/notice.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/option.h"
#include "cli/output.h"
#include "guard/enter/run/children.h"
#include "guard/enter/run/unguarded.h"
#include "guard/learn/learner.h"
#include "guard/learn/timing.h"
#include "guard/revise/finalize.h"
#include "model/profile/file.h"

#include <poll.h>
#include <sys/wait.h>

enum {
	OPTION_FLOOR = 256,
	OPTION_CEILING,
	OPTION_TRACE,
	OPTION_UNIT,
	OPTION_SAVE_TRACE,
	OPTION_REPLAY
};

struct learn_choices {
	const char *profile_path, *trace_path, *replay_path;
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
	{ "save-trace", OPTION_SAVE_TRACE, "FILE", 0,
	  "Also write the traced calls here, even if they show no unit" },
	{ "replay", OPTION_REPLAY, "FILE", 0,
	  "Learn from a saved trace, instead of starting a program" },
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
	case OPTION_SAVE_TRACE:
		chosen->trace_path = option_output_file(state, value);
		chosen->learn.keeps_traces = true;
		return 0;
	case OPTION_REPLAY:
		chosen->replay_path = value;
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = option_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->replay_path)
			option_need_program(state, chosen->command);
		else if (chosen->command || chosen->trace_path || chosen->learn.trace_ns)
			argp_error(
				state,
				"--replay traces nothing, so it takes no program, --trace or --save-trace");
		if (!chosen->profile_path)
			argp_error(state, "name the profile to write, with -o");
		else if (chosen->trace_path &&
			 strcmp(chosen->trace_path, chosen->profile_path) == 0)
			argp_error(state, "give -o and --save-trace different files");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-o PROFILE -- PROGRAM [ARGUMENT...]\n-o PROFILE --replay FILE",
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

static struct error *learn(const struct learn_choices *chosen, const struct program *program,
			   struct profile **out)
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

	const char *launcher = text_base_name(program->path);
	err = learner_finish(learner, out);
	// A failure here must not cost the profile.
	if (chosen->trace_path)
		error_print(learner_save_trace(learner, launcher, chosen->trace_path));
	if (err && WIFEXITED(children.status) && WEXITSTATUS(children.status) &&
	    !children.end_signal)
		return error_wrap(err, "the program exited with status %d",
				  WEXITSTATUS(children.status));
	if (!err)
		(*out)->launcher = xstrdup(launcher);
	return err;
}

static struct error *check_trace_path(const char *path, const struct program *program)
{
	struct error *err = output_check_replaceable(path, KIND_OTHER)
				    ?: output_check_apart(path, program->path, "program");
	if (!err)
		return NULL;
	free(take(&err->hint)); // It speaks of -o.
	return error_hint(err, "Name another file with --save-trace.");
}

static struct error *learn_from_program(const struct learn_choices *chosen, struct profile **out)
{
	AUTO(program_free) struct program *program = NULL;
	int unused_status;
	struct error *err = program_find(chosen->command, &program, &unused_status);
	if (!err)
		err = program_check(program)
			      ?: output_check_apart(chosen->profile_path, program->path, "program");
	if (!err && chosen->trace_path)
		err = check_trace_path(chosen->trace_path, program);
	return err ?: learn(chosen, program, out);
}

static struct error *learn_from_trace(const struct learn_choices *chosen, struct profile **out)
{
	struct error *err = output_check_apart(chosen->profile_path, chosen->replay_path, "trace")
				    ?: learner_replay(chosen->replay_path, &chosen->learn, out);
	if (!err && !chosen->learn.is_quiet)
		notice("the thresholds come from traced units, which run slower than guarded ones");
	return err;
}

static struct error *write_profile(const struct learn_choices *chosen, struct profile *profile)
{
	timing_apply_ceiling(profile, chosen->ceiling_ns);
	finalize_profile(profile, &(struct build_paths){ 0 });
	struct error *err = profile_save(profile, chosen->profile_path);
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
	AUTO(profile_free) struct profile *profile = NULL;
	// Better to hear of a wrong path now than after the load has run.
	struct error *err = output_check_replaceable(chosen.profile_path, KIND_PROFILE);
	if (!err)
		err = chosen.replay_path ? learn_from_trace(&chosen, &profile)
					 : learn_from_program(&chosen, &profile);
	return command_finish(err ?: write_profile(&chosen, profile));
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
