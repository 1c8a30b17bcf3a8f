#include "cli/detect/detect.h"
#include "cli/output.h"
#include "counters/detect/return_report.h"
#include "counters/record/resolver.h"
#include "pmu/meter.h"
#include "pmu/spelling.h"

#include <sys/wait.h>

enum { DEFAULT_MISSES = 6, INSTRUCTIONS_FOR_EACH_MISS = 6 };
enum { MOST_WITHIN = 1000000, MOST_NUMBERS = 16 };

struct number_list {
	size_t count;
	unsigned values[MOST_NUMBERS];
};

static struct {
	char **command;
	struct number_list misses, within;
	bool as_json, only_summary;
	const char *rule, *event, *output_path;
} chosen = { .misses = { 1, { DEFAULT_MISSES } }, .rule = "corrected" };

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

static void check_options(struct argp_state *state)
{
	option_need_program(state, chosen.command);
	for (size_t m = 0; m < chosen.misses.count; m++)
		for (size_t t = 0; t < chosen.within.count; t++)
			if (chosen.within.values[t] < chosen.misses.values[m])
				argp_error(
					state,
					"%u returns cannot come within %u instructions; raise --within",
					chosen.misses.values[m], chosen.within.values[t]);
}

static void parse_misses(struct argp_state *state, char *text)
{
	chosen.misses = parse_list(state, "--misses", text, MAX_WINDOW_MISSES);
}

static void parse_within(struct argp_state *state, char *text)
{
	chosen.within = parse_list(state, "--within", text, MOST_WITHIN);
}

static void parse_event(struct argp_state *state, char *event)
{
	if (!spelling_is_single(event))
		argp_error(state, "--event takes one event");
	chosen.event = event;
}

static const struct option_row options[] = {
	{ "misses", 'm', "N[,N...]", "Flag this many mispredicted returns (default: 6)",
	  .parse = parse_misses },
	{ "within", 't', "N[,N...]",
	  "Flag them only within this many instructions (default: 6 for each)",
	  .parse = parse_within },
	{ "rule", 0, "corrected|plain|both",
	  "The corrected rule, which is the default, allows for overcount and skid",
	  .choice = &chosen.rule },
	{ "event", 'e', "EVENT",
	  "Take this event for mispredicted returns, and not this CPU's usual one",
	  .parse = parse_event },
	{ "output", 'o', "FILE",
	  "Write the findings here (default: standard output, which the program shares)",
	  .output_stream = &chosen.output_path },
	FORMAT_OPTION(&chosen.as_json, "a line for each finding and each rule"),
	{ "summary", 0, NULL, "Leave out the single findings", .flag = &chosen.only_summary },
	{ 0 },
};

struct detection {
	enum count_source source;
	struct resolver *resolver;
	struct output *output;
};

static void add_rules(struct return_watch *watch, bool is_plain)
{
	for (size_t m = 0; m < chosen.misses.count; m++) {
		for (size_t t = 0; t < MAX(chosen.within.count, 1); t++) {
			struct return_rule *rule = &vec_extend(&watch->results, 1)->rule;
			rule->misses = chosen.misses.values[m];
			rule->instructions = chosen.within.values[t]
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
	return_report_finding(output_begin(detection->output), &finding, chosen.as_json);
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
	struct meter_request request = {
		.events = watch->events->list,
		.command = chosen.command,
		.sampling = { .period = 1,
			      .wants_counts = true,
			      .sink = resolver_sink(detection->resolver,
						    return_watch_sink(watch)) },
		.simulation = simulation_if_enabled(&chosen_simulation),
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
			      chosen.as_json);
	return NULL;
}

static struct error *detect(bool *has_found)
{
	const struct simulation *simulation = simulation_if_enabled(&chosen_simulation);
	struct return_events events;
	struct error *err = return_events_choose(simulation, chosen.event, &events);
	if (err)
		return err;
	AUTO_FREE char *list = events.list;
	AUTO_OUTPUT struct output output = { 0 };
	err = output_open(chosen.output_path, STDOUT_FILENO, chosen.command, &output);
	if (err)
		return err;

	AUTO(resolver_free) struct resolver *resolver = resolver_new(true, NULL);
	struct detection detection = { simulation ? SOURCE_SIMULATED : SOURCE_HARDWARE, resolver,
				       &output };
	struct return_watch watch = { .events = &events,
				      .on_finding = chosen.only_summary ? NULL : print_finding,
				      .context = &detection };
	if (strcmp(chosen.rule, "corrected") != 0)
		add_rules(&watch, true);
	if (strcmp(chosen.rule, "plain") != 0)
		add_rules(&watch, false);
	err = watch_program(&detection, &watch);
	VEC_EACH(result, &watch.results)
		*has_found |= return_result_verdict(result) != RETURNS_CLEAN;
	return_watch_free(&watch);
	return err ?: output_flush(&output);
}

static int run(void)
{
	bool has_found = false;
	int status = command_finish(detect(&has_found));
	return status == EXIT_SUCCESS && has_found ? EXIT_FINDING : status;
}

const struct command detect_returns_command = {
	.name = "returns",
	.summary = "Flag chains of mispredicted returns",
	.usage = "-- PROGRAM [ARGUMENT...]",
	.description =
		"Run a program, and flag bursts of mispredicted returns, such as a chain of returns makes.\v"
		"Given several values of --misses or --within, it applies each pair to the same run. "
		"This is a signal, not a security boundary.",
	.options = { options, check_options, &simulate_options },
	.operands = { .all = &chosen.command },
	.parses_in_order = true,
	.exits =
		"Exits 1 if any window is flagged or cannot be judged, 0 if all are clean, and 2 on an error.",
	.run = run,
};
