#include "cli/detect/detect.h"
#include "cli/option.h"
#include "cli/output.h"
#include "counters/detect/return_report.h"
#include "counters/record/resolver.h"
#include "pmu/meter.h"
#include "pmu/spelling.h"

#include <sys/wait.h>

enum { OPTION_RULE = 256, OPTION_SUMMARY };
enum { DEFAULT_MISSES = 6, INSTRUCTIONS_FOR_EACH_MISS = 6 };
enum { MOST_WITHIN = 1000000, MOST_NUMBERS = 16 };

struct number_list {
	size_t count;
	unsigned values[MOST_NUMBERS];
};

struct returns_choices {
	struct shared_choices shared;
	struct number_list misses, within;
	bool wants_plain, wants_corrected, only_summary;
	const char *event, *output_path;
};

static const struct argp_option options[] = {
	{ "misses", 'm', "N[,N...]", 0, "Flag this many mispredicted returns (default: 6)" },
	{ "within", 't', "N[,N...]", 0,
	  "Flag them only within this many instructions (default: 6 for each)" },
	{ "rule", OPTION_RULE, "corrected|plain|both", 0,
	  "The corrected rule, which is the default, allows for overcount and skid" },
	{ "event", 'e', "EVENT", 0,
	  "Take this event for mispredicted returns, and not this CPU's usual one" },
	{ "output", 'o', "FILE", 0,
	  "Write the findings here (default: standard output, which the program shares)" },
	FORMAT_OPTION("a line for each finding and each rule"),
	{ "summary", OPTION_SUMMARY, 0, 0, "Leave out the single findings" },
	{ 0 },
};

static struct number_list parse_list(struct argp_state *state, const char *option, char *text,
				     unsigned most)
{
	struct number_list list = { 0 };
	for (char *word; (word = strsep(&text, ","));) {
		if (list.count == MOST_NUMBERS)
			argp_error(state, "%s takes at most %d numbers", option, MOST_NUMBERS);
		else
			list.values[list.count++] = option_count(state, option, word, 1, most);
	}
	return list;
}

static void check_options(struct argp_state *state, const struct returns_choices *chosen)
{
	option_need_program(state, chosen->shared.operands);
	for (size_t m = 0; m < chosen->misses.count; m++)
		for (size_t t = 0; t < chosen->within.count; t++)
			if (chosen->within.values[t] < chosen->misses.values[m])
				argp_error(
					state,
					"%u returns cannot come within %u instructions; raise --within",
					chosen->misses.values[m], chosen->within.values[t]);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct returns_choices *chosen = state->input;
	switch (key) {
	case 'm':
		chosen->misses = parse_list(state, "--misses", value, MAX_WINDOW_MISSES);
		return 0;
	case 't':
		chosen->within = parse_list(state, "--within", value, MOST_WITHIN);
		return 0;
	case 'e':
		if (!spelling_is_single(value))
			argp_error(state, "--event takes one event");
		chosen->event = value;
		return 0;
	case 'o':
		chosen->output_path = option_output_stream(state, value);
		return 0;
	case OPTION_RULE:
		option_check_choice(state, "--rule", value);
		chosen->wants_plain = strcmp(value, "corrected") != 0;
		chosen->wants_corrected = strcmp(value, "plain") != 0;
		return 0;
	case OPTION_SUMMARY:
		chosen->only_summary = true;
		return 0;
	case ARGP_KEY_END:
		check_options(state, chosen);
		return 0;
	default:
		return option_parse_shared(key, value, state, &chosen->shared);
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-- PROGRAM [ARGUMENT...]",
	"Run a program, and flag bursts of mispredicted returns, such as a chain of returns makes.\v"
	"Given several values of --misses or --within, it applies each pair to the same run. "
	"This is a signal, not a security boundary.",
	(const struct argp_child[]){ SIMULATION_CHILD, { 0 } },
};

struct detection {
	const struct returns_choices *chosen;
	enum count_source source;
	struct resolver *resolver;
	struct output *output;
};

static void add_rules(struct return_watch *watch, const struct returns_choices *chosen,
		      bool is_plain)
{
	for (size_t m = 0; m < chosen->misses.count; m++) {
		for (size_t t = 0; t < MAX(chosen->within.count, 1); t++) {
			struct return_rule *rule = &vec_extend(&watch->results, 1)->rule;
			rule->misses = chosen->misses.values[m];
			rule->instructions = chosen->within.values[t]
						     ?: INSTRUCTIONS_FOR_EACH_MISS * rule->misses;
			rule->is_plain = is_plain;
			if (!is_plain)
				rule->allowance = watch->events->allowance;
		}
	}
}

static void print_finding(void *context, const struct return_rule *rule,
			  const struct return_window *window, const struct sample *sample)
{
	const struct detection *detection = context;
	const struct stack *stack = resolver_unwind(detection->resolver, sample);
	AUTO_FREE char *frame = resolver_label(detection->resolver, &stack->frames[0]);
	struct return_finding finding = { rule, window, sample, frame, detection->source };
	return_report_finding(output_begin(detection->output), &finding,
			      detection->chosen->shared.as_json);
}

// With a counter that does not count, the lack of findings would mean nothing.
static struct error *check_counted(const struct count *misses, const struct simulation *simulation)
{
	// A real PMU always sees some, since each context switch upsets the return stack.
	bool may_be_none = simulation && !simulation->planted.events[SIM_RETURN_MISSES].is_dead;
	if (misses->state == COUNT_WHOLE && (misses->value > 0 || may_be_none))
		return NULL;
	return error_hint(error_new("%s %s, so the program cannot be judged", misses->event,
				    misses->state == COUNT_SCALED
					    ? "had a counter for only part of the run"
					    : "counted nothing"),
			  "'perfguard doctor' says what this machine can count.");
}

static struct error *watch_program(const struct detection *detection, struct return_watch *watch)
{
	const struct returns_choices *chosen = detection->chosen;
	struct meter_request request = {
		.events = watch->events->list,
		.command = chosen->shared.operands,
		.sampling = { .period = 1,
			      .wants_counts = true,
			      .sink = resolver_sink(detection->resolver,
						    return_watch_sink(watch)) },
		.simulation = simulation_if_enabled(&chosen->shared.simulation),
	};
	AUTO(meter_free) struct meter *meter = NULL;
	AUTO_BLOCK struct count_block totals = count_block_new();
	int status;
	struct error *err = meter_start(&request, &meter, &status) ?: meter_finish(meter, &totals);
	if (!err)
		err = check_counted(&totals.counts.items[EVENT_MISSES], request.simulation);
	if (err)
		return err;
	return_watch_finish(watch, (uint64_t)totals.counts.items[EVENT_MISSES].value);
	status = meter_wait_status(meter);
	status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	return_report_summary(output_begin(detection->output), watch, detection->source, status,
			      chosen->shared.as_json);
	return NULL;
}

static struct error *detect(const struct returns_choices *chosen, bool *has_found)
{
	const struct simulation *simulation = simulation_if_enabled(&chosen->shared.simulation);
	struct return_events events;
	struct error *err = return_events_choose(simulation, chosen->event, &events);
	if (err)
		return err;
	AUTO_FREE char *list = events.list;
	AUTO_OUTPUT struct output output = { 0 };
	err = output_open(chosen->output_path, STDOUT_FILENO, chosen->shared.operands, &output);
	if (err)
		return err;

	AUTO(resolver_free) struct resolver *resolver = resolver_new(true, NULL);
	struct detection detection = { chosen, simulation ? SOURCE_SIMULATED : SOURCE_HARDWARE,
				       resolver, &output };
	struct return_watch watch = { .events = &events,
				      .on_finding = chosen->only_summary ? NULL : print_finding,
				      .context = &detection };
	if (chosen->wants_plain)
		add_rules(&watch, chosen, true);
	if (chosen->wants_corrected)
		add_rules(&watch, chosen, false);
	err = watch_program(&detection, &watch);
	VEC_EACH(result, &watch.results)
		*has_found |= return_result_verdict(result) != RETURNS_CLEAN;
	return_watch_free(&watch);
	return err ?: output_flush(&output);
}

static int run(int argc, char **argv)
{
	struct returns_choices chosen = { .misses = { 1, { DEFAULT_MISSES } },
					  .wants_corrected = true };
	command_parse(&detect_returns_command, argc, argv, &chosen);
	bool has_found = false;
	int status = command_finish(detect(&chosen, &has_found));
	return status == EXIT_SUCCESS && has_found ? EXIT_FINDING : status;
}

const struct command detect_returns_command = {
	.name = "returns",
	.summary = "Flag chains of mispredicted returns",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_ERROR,
	.exits =
		"Exits 1 if any window is flagged or cannot be judged, 0 if all are clean, and 2 on an error.",
	.run = run,
};
