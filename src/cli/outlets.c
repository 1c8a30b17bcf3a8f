#include "cli/outlets.h"

#include "report/live/notices.h"

enum { MOST_HOOKS_PER_MINUTE = 6000 };

static struct hook_config hook;
static struct monitor_options monitor = { .hook = &hook };

static void parse_hook(struct argp_state *state, char *command)
{
	if (hook.command || !command[strspn(command, " \t")])
		argp_error(state, "--on-incident takes one command; join several with ;");
	hook.command = command;
}

static void check_options(struct argp_state *state)
{
	if (!hook.command && (hook.per_minute || hook.timeout_ns))
		argp_error(state, "name the command too, with --on-incident");
}

static const struct option_row options[] = {
	{ .help = "To tell other programs:" },
	{ "metrics", 0, "ADDRESS",
	  "Serve /metrics to Prometheus at HOST:PORT; a bare PORT is on 127.0.0.1",
	  .text = &monitor.metrics_address },
	{ "on-incident", 0, "COMMAND",
	  "Run this shell command for each incident, with its JSON on standard input",
	  .parse = parse_hook },
	{ "on-incident-rate", 0, "N", "Run it at most N times a minute, on average (default: 10)",
	  .count = &hook.per_minute, .least = 1, .most = MOST_HOOKS_PER_MINUTE },
	{ "on-incident-timeout", 0, "DURATION",
	  "Kill it after this long (default: 30s; a bare number is seconds)",
	  .duration_ns = &hook.timeout_ns, .unit = NS_PER_S },
	{ 0 },
};

const struct option_table outlet_options = { options, check_options, .heading = "" };

sink_vec outlets_list_sinks(bool is_quiet)
{
	sink_vec sinks = { 0 };
	if (!is_quiet)
		vec_push(&sinks, { &notices_sink });
	if (hook.command)
		vec_push(&sinks, { &hook_sink, &hook });
	vec_push(&sinks, { &monitor_sink, &monitor });
	return sinks;
}
