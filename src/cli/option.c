#include "cli/option.h"

#include "base/number.h"
#include "base/text.h"
#include "pmu/spelling.h"

#include <math.h>

struct option_unit {
	const char *suffix;
	int64_t worth;
};

// What the suffix is worth, or 0 if it is none of these.
static int64_t find_unit(const char *suffix, const struct option_unit *units, int64_t bare_worth)
{
	suffix += strspn(suffix, " ");
	if (!*suffix)
		return bare_worth;
	while (units->suffix && strcasecmp(suffix, units->suffix) != 0)
		units++;
	return units->worth;
}

static bool read_count(const char *text, uint64_t *out)
{
	if (spelling_number(text, 10, out)) // A double would round the largest.
		return true;
	double number;
	if (!number_parse(text, '.', &number) || number < 0 || number != floor(number))
		return false;
	// Much of the world means a thousand by 1.000.
	if (strchr(text, '.') && !strpbrk(text, "eE"))
		return false;
	*out = number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
	return true;
}

int64_t option_count(struct argp_state *state, const char *option, const char *text, int64_t least,
		     int64_t most)
{
	uint64_t count = 0;
	if (!read_count(text, &count) || count < (uint64_t)least)
		argp_error(state, "%s takes a whole number of %s or more", option, COUNT(least));
	if (count > (uint64_t)most)
		argp_error(state, "%s takes at most %s", option, COUNT(most));
	return (int64_t)count;
}

bool option_read_id(const char *text, int64_t most, int64_t *out)
{
	uint64_t id;
	if (!spelling_number(text, 10, &id) || id < 1 || id > (uint64_t)most)
		return false;
	*out = (int64_t)id;
	return true;
}

pid_t option_pid(struct argp_state *state, const char *option, const char *text)
{
	int64_t pid = 0;
	if (!option_read_id(text, INT32_MAX, &pid))
		argp_error(state, "%s takes the ID of one process, as ps shows it", option);
	return (pid_t)pid;
}

int64_t option_duration_ns(struct argp_state *state, const char *option, const char *text,
			   int64_t unit_ns)
{
	static const struct option_unit units[] = {
		{ "us", NS_PER_US },	{ "ms", NS_PER_MS },	  { "s", NS_PER_S },
		{ "m", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S }, { 0 },
	};
	char *suffix;
	double number = strtod(text, &suffix);
	double ns = number * (double)find_unit(suffix, units, unit_ns);
	if (!(ns >= NS_PER_US && ns <= 86400.0 * NS_PER_S))
		argp_error(state, "%s takes a time from 1us to 24h, such as 25ms or 1.5s", option);
	return llround(ns);
}

int64_t option_size_bytes(struct argp_state *state, const char *option, const char *text,
			  int64_t unit_bytes, int64_t most_bytes)
{
	enum { KIB = 1 << 10, MIB = 1 << 20, GIB = 1 << 30 };
	static const struct option_unit units[] = {
		{ "K", KIB },  { "KiB", KIB }, { "KB", KIB },  { "M", MIB },  { "MiB", MIB },
		{ "MB", MIB }, { "G", GIB },   { "GiB", GIB }, { "GB", GIB }, { 0 },
	};
	char *suffix;
	double number = strtod(text, &suffix);
	double bytes = number * (double)find_unit(suffix, units, unit_bytes);
	const char *bare = unit_bytes == KIB ? "K" : "M";
	if (!(bytes >= (double)unit_bytes && bytes <= (double)most_bytes))
		argp_error(state, "%s takes a size from 1%s to %s%s, such as 32%s", option, bare,
			   COUNT(most_bytes / unit_bytes), bare, bare);
	return (int64_t)(bytes / KIB) * KIB;
}

bool option_read_percent(const char *text, double *number, bool *has_percent_sign)
{
	char *end;
	*number = strtod(text, &end);
	*has_percent_sign = strcmp(end + strspn(end, " "), "%") == 0;
	return end != text && (!*end || *has_percent_sign) && isfinite(*number);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as our own parsers nest.
static const char *find_placeholder(const struct argp *parser, const char *name)
{
	for (const struct argp_option *row = parser->options;
	     row && (row->name || row->key || row->doc); row++)
		if (row->name && strcmp(row->name, name) == 0)
			return row->arg;
	for (const struct argp_child *child = parser->children; child && child->argp; child++) {
		const char *placeholder = find_placeholder(child->argp, name);
		if (placeholder)
			return placeholder;
	}
	return NULL;
}

void option_check_choice(struct argp_state *state, const char *option, const char *text)
{
	AUTO_FREE char *choices =
		xstrdup(find_placeholder(state->root_argp, option + strlen("--")));
	AUTO_FREE char *list = NULL;
	for (char *rest = choices, *choice; (choice = strsep(&rest, "|"));) {
		if (strcmp(text, choice) == 0)
			return;
		text_append(&list, rest ? ", " : " or ", choice);
	}
	argp_error(state, "%s takes %s", option, list);
}

bool option_is_json(struct argp_state *state, const char *format)
{
	option_check_choice(state, "--format", format);
	return strcmp(format, "json") == 0;
}

const char *option_output_stream(struct argp_state *state, const char *path)
{
	if (!*path)
		argp_error(state, "--output takes the name of a file");
	return path;
}

const char *option_output_file(struct argp_state *state, const char *path)
{
	if (strcmp(path, "-") == 0)
		argp_error(state, "--output takes the name of a file here, not standard output");
	return option_output_stream(state, path);
}

char **option_take_rest(struct argp_state *state)
{
	char **rest = &state->argv[state->next - 1];
	state->next = state->argc;
	return rest;
}

void option_need_program(struct argp_state *state, char **command)
{
	if (!command)
		argp_error(state, "name the program to run, after --");
}

void option_need_target(struct argp_state *state, const struct shared_choices *shared)
{
	if (!shared->operands && !shared->pid)
		argp_error(state, "name the program to run, after --, or a process, with -p");
	if (shared->pid && shared->simulation.is_enabled)
		argp_error(state, "--simulate must start the program itself, so it cannot take -p");
}

error_t option_parse_shared(int key, char *value, struct argp_state *state,
			    struct shared_choices *shared)
{
	if (key == 'f')
		shared->as_json = option_is_json(state, value);
	else if (key == 'q')
		shared->is_quiet = true;
	else if (key == 'e')
		text_append(&shared->events, ",", value);
	else if (key == 'p')
		shared->pid = option_pid(state, "--pid", value);
	else if (key == ARGP_KEY_ARG)
		shared->operands = option_take_rest(state);
	else if (key == ARGP_KEY_INIT && state->child_inputs)
		state->child_inputs[0] = &shared->simulation;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}
