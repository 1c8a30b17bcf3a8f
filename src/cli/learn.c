#include "base/clock.h"
#include "base/notice.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "guard/enter/run/children.h"
#include "guard/enter/unguarded.h"
#include "guard/learn/learner.h"
#include "guard/learn/timing.h"
#include "guard/revise/finalize.h"
#include "model/profile/file.h"

#include <poll.h>
#include <sys/wait.h>

static struct {
	const char *profile_path, *trace_path, *replay_path;
	struct learn_options learn;
	int64_t ceiling_ns;
	char **command;
} chosen = { .learn = { LOAD_SUPPLIED, .floor_ns = DEFAULT_FLOOR_NS } };

static void check_options(struct argp_state *state)
{
	if (!chosen.replay_path)
		option_need_program(state, chosen.command);
	else if (chosen.command || chosen.trace_path || chosen.learn.trace_ns)
		argp_error(
			state,
			"--replay traces nothing, so it takes no program, --trace or --save-trace");
	if (!chosen.profile_path)
		argp_error(state, "name the profile to write, with -o");
	else if (chosen.trace_path && strcmp(chosen.trace_path, chosen.profile_path) == 0)
		argp_error(state, "give -o and --save-trace different files");
}

static const struct option_row options[] = {
	{ "output", 'o', "PROFILE", "Write the profile here", .output_file = &chosen.profile_path },
	{ "floor", 0, "DURATION",
	  "Allow no threshold below this (default: 10ms; a bare number is milliseconds)",
	  .duration_ns = &chosen.learn.floor_ns, .unit = NS_PER_MS },
	{ "ceiling", 0, "DURATION", "Allow no threshold above this (a bare number is milliseconds)",
	  .duration_ns = &chosen.ceiling_ns, .unit = NS_PER_MS },
	{ "trace", 0, "DURATION",
	  "Trace this much load before timing starts (default: until it shows nothing new; a bare number is seconds)",
	  .duration_ns = &chosen.learn.trace_ns, .unit = NS_PER_S },
	{ "unit", 0, "FUNCTION",
	  "Take each call of this function as a unit, instead of looking for a loop. Give a name, or FILE!0xOFFSET",
	  .text = &chosen.learn.unit },
	{ "save-trace", 0, "FILE", "Also write the traced calls here, even if they show no unit",
	  .output_file = &chosen.trace_path },
	{ "replay", 0, "FILE", "Learn from a saved trace, instead of starting a program",
	  .text = &chosen.replay_path },
	QUIET_OPTION(&chosen.learn.is_quiet),
	{ 0 },
};

static void follow_program(struct children *children, const struct listener *listener,
			   struct learner *learner)
{
	struct shmem *shmem = listener->shmem;
	CLEANUP(unguarded_search_free) struct unguarded_search search = { shmem, getpid() };
	// Between a launcher's exec and its program's agent, nobody is a member for a moment.
	const int64_t grace_ns = NS_PER_S;
	for (int64_t last_seen_ns = clock_now_ns(), wake_ns = 0;
	     children_remain() && clock_now_ns() - last_seen_ns < grace_ns;) {
		struct pollfd sources[] = { { listener->requests, POLLIN },
					    { children->signals, POLLIN } };
		struct timespec timeout = clock_timespec(MAX(wake_ns - clock_now_ns(), 0));
		ppoll(sources, LENGTH(sources), &timeout, NULL);
		children_step(children);
		enum learner_state state = learner_step(learner, &wake_ns);
		if (state == LEARNER_TIMING)
			shmem->board->phase = PHASE_TIME;
		shmem_report_troubles(shmem);
		search.awaits_load = state == LEARNER_WAITING;
		if (unguarded_search_step(&search))
			VEC_EACH(outsider, &search.outsiders)
				unguarded_warn(&search, outsider);
		if (children->child || shmem_has_members(shmem))
			last_seen_ns = clock_now_ns();
	}
}

static struct error *learn(const struct program *program, struct profile **out)
{
	AUTO(shmem_free) struct shmem *shmem = NULL;
	CLEANUP(children_free) struct children children = { .signals = -1 };
	AUTO(listener_free) struct listener *listener = NULL;
	struct error *err =
		shmem_open(MAX_CLASSES, true, &shmem) ?: listener_open(shmem, getpid(), &listener);
	if (err)
		return err;
	chosen.learn.keeps_traces = chosen.trace_path != NULL;
	AUTO(learner_free)
	struct learner *learner = learner_new(shmem, listener, &chosen.learn);
	if (!chosen.learn.is_quiet)
		notice("learning %s; send it ordinary load", chosen.command[0]);
	err = children_start(program, listener->address, &children);
	if (err)
		return err;
	follow_program(&children, listener, learner);

	const char *launcher = text_base_name(program->path);
	err = learner_finish(learner, out);
	// A failure here must not cost the profile.
	if (chosen.trace_path)
		error_print(learner_save_trace(learner, launcher, chosen.trace_path));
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

static struct error *learn_from_program(struct profile **out)
{
	AUTO(program_free) struct program *program = NULL;
	int unused_status;
	struct error *err = program_find(chosen.command, &program, &unused_status);
	if (!err)
		err = program_check(program)
			      ?: output_check_apart(chosen.profile_path, program->path, "program");
	if (!err && chosen.trace_path)
		err = check_trace_path(chosen.trace_path, program);
	return err ?: learn(program, out);
}

static struct error *learn_from_trace(struct profile **out)
{
	struct error *err = output_check_apart(chosen.profile_path, chosen.replay_path, "trace")
				    ?: learner_replay(chosen.replay_path, &chosen.learn, out);
	if (!err && !chosen.learn.is_quiet)
		notice("the thresholds come from traced units, which run slower than guarded ones");
	return err;
}

static struct error *write_profile(struct profile *profile)
{
	timing_apply_ceiling(profile, chosen.ceiling_ns);
	finalize_profile(profile, &(struct build_paths){ 0 });
	struct error *err = profile_save(profile, chosen.profile_path);
	if (!err && !chosen.learn.is_quiet)
		notice("wrote %s, with %s; 'perfguard show' lists them", chosen.profile_path,
		       profile_summary(profile).text);
	return err;
}

static int run(void)
{
	AUTO(profile_free) struct profile *profile = NULL;
	// Better to hear of a wrong path now than after the load has run.
	struct error *err = output_check_replaceable(chosen.profile_path, KIND_PROFILE);
	if (!err)
		err = chosen.replay_path ? learn_from_trace(&profile)
					 : learn_from_program(&profile);
	return command_finish(err ?: write_profile(profile));
}

const struct command learn_command = {
	.name = "learn",
	.summary = "Learn a program's requests and their usual times",
	.usage = "-o PROFILE -- PROGRAM [ARGUMENT...]\n-o PROFILE --replay FILE",
	.description =
		"Start a program, and learn what its requests are and how long each kind should take.\v"
		"Send it ordinary load, with all kinds of request mixed: some hundreds of requests or more, over 12 seconds or more. Then stop it, or press Ctrl-C.",
	.options = { options, check_options },
	.operands = { .all = &chosen.command },
	.parses_in_order = true,
	.exits = "Exits 0 once the profile is written, and 2 if it found no unit or on an error.",
	.run = run,
};
