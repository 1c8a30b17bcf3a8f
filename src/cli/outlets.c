#include "cli/outlets.h"

#include "cli/option.h"
#include "report/live/notices.h"

enum { OPTION_METRICS = 256, OPTION_HOOK, OPTION_HOOK_RATE, OPTION_HOOK_TIMEOUT };
enum { MOST_HOOKS_PER_MINUTE = 6000 };

static const struct argp_option options[] = {
	{ 0, 0, 0, 0, "To tell other programs:" },
	{ "metrics", OPTION_METRICS, "ADDRESS", 0,
	  "Serve /metrics to Prometheus at HOST:PORT; a bare PORT is on 127.0.0.1" },
	{ "on-incident", OPTION_HOOK, "COMMAND", 0,
	  "Run this shell command for each incident, with its JSON on standard input" },
	{ "on-incident-rate", OPTION_HOOK_RATE, "N", 0,
	  "Run it at most N times a minute (default: 10)" },
	{ "on-incident-timeout", OPTION_HOOK_TIMEOUT, "DURATION", 0,
	  "Kill it after this long (default: 30s; a bare number is seconds)" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct outlets *chosen = state->input;
	struct hook_config *hook = &chosen->hook;
	switch (key) {
	case OPTION_METRICS:
		chosen->monitor.metrics_address = value;
		return 0;
	case OPTION_HOOK:
		if (hook->command || !value[strspn(value, " \t")])
			argp_error(state, "--on-incident takes one command; join several with ;");
		hook->command = value;
		return 0;
	case OPTION_HOOK_RATE:
		hook->per_minute =
			option_count(state, "--on-incident-rate", value, 1, MOST_HOOKS_PER_MINUTE);
		return 0;
	case OPTION_HOOK_TIMEOUT:
		hook->timeout_ns =
			option_duration_ns(state, "--on-incident-timeout", value, NS_PER_S);
		return 0;
	case ARGP_KEY_END:
		if (!hook->command && (hook->per_minute || hook->timeout_ns))
			argp_error(state, "name the command too, with --on-incident");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = { options, parse_option };
const struct argp_child outlet_children[] = { { &parser, .header = "", .group = 1 }, { 0 } };

sink_vec outlets_list_sinks(struct outlets *outlets, bool is_quiet)
{
	sink_vec sinks = { 0 };
	if (!is_quiet)
		vec_push(&sinks, { &notices_sink });
	if (outlets->hook.command)
		vec_push(&sinks, { &hook_sink, &outlets->hook });
	outlets->monitor.hook = &outlets->hook;
	vec_push(&sinks, { &monitor_sink, &outlets->monitor });
	return sinks;
}
