#include "cli/option.h"

#include "base/number.h"
#include "base/text.h"
#include "pmu/spelling.h"

#include <math.h>

enum { FIRST_LONG_KEY = 256 }; // argp takes a lower key for a letter.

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

static int64_t read_size_bytes(struct argp_state *state, const char *option, const char *text,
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

void option_check_choice(struct argp_state *state, const char *option, const char *text,
			 const char *placeholder)
{
	AUTO_FREE char *choices = xstrdup(placeholder);
	AUTO_FREE char *list = NULL;
	for (char *rest = choices, *choice; (choice = strsep(&rest, "|"));) {
		if (strcmp(text, choice) == 0)
			return;
		text_append(&list, rest ? ", " : " or ", choice);
	}
	argp_error(state, "%s takes %s", option, list);
}

static void check_output(struct argp_state *state, const char *option, const char *path,
			 bool may_be_stream)
{
	if (!*path)
		argp_error(state, "%s takes the name of a file", option);
	if (!may_be_stream && strcmp(path, "-") == 0)
		argp_error(state, "%s takes the name of a file here, not standard output", option);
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

void option_need_target(struct argp_state *state, char **command, pid_t pid)
{
	if (!command && !pid)
		argp_error(state, "name the program to run, after --, or a process, with -p");
	if (pid && chosen_simulation.is_enabled)
		argp_error(state, "--simulate must start the program itself, so it cannot take -p");
}

static void store_value(const struct option_row *row, char *value, struct argp_state *state)
{
	AUTO_FREE char *option = xasprintf("--%s", row->name ?: "");
	if (row->choice || row->is_json)
		option_check_choice(state, option, value, row->placeholder);
	if (row->output_file || row->output_stream)
		check_output(state, option, value, row->output_stream != NULL);

	const char **text = row->text ?: row->choice ?: row->output_file ?: row->output_stream;
	if (text)
		*text = value;
	else if (row->flag)
		*row->flag = true;
	else if (row->mode)
		*row->mode = (int)row->value;
	else if (row->is_json)
		*row->is_json = strcmp(value, "json") == 0;
	else if (row->each)
		vec_push(row->each, value);
	else if (row->list)
		text_append(row->list, ",", value);
	else if (row->pid)
		*row->pid = option_pid(state, option, value);
	else if (row->count)
		*row->count = option_count(state, option, value, row->least, row->most);
	else if (row->duration_ns)
		*row->duration_ns = option_duration_ns(state, option, value, row->unit);
	else if (row->size_bytes)
		*row->size_bytes = read_size_bytes(state, option, value, row->unit, row->most);
	else if (row->parse)
		row->parse(state, value);
}

static bool is_last(const struct option_row *row)
{
	return !row || (!row->name && !row->help);
}

static int key_of(const struct option_table *table, const struct option_row *row)
{
	return row->letter ?: row->name ? FIRST_LONG_KEY + (int)(row - table->rows) : 0;
}

struct argp_option *option_rows_for_argp(const struct option_table *table)
{
	VEC(struct argp_option) options = { 0 };
	for (const struct option_row *row = table->rows; !is_last(row); row++)
		vec_push(&options, { row->name, key_of(table, row), row->placeholder,
				     row->help ? 0 : OPTION_HIDDEN, row->help });
	vec_extend(&options, 1);
	return options.items;
}

error_t option_parse(int key, char *value, struct argp_state *state)
{
	const struct option_table *table = state->input;
	if (key == ARGP_KEY_END && table->check)
		table->check(state);
	// A heading has the key of an operand.
	for (const struct option_row *row = table->rows; key != ARGP_KEY_ARG && !is_last(row);
	     row++) {
		if (key == key_of(table, row)) {
			store_value(row, value, state);
			return 0;
		}
	}
	return ARGP_ERR_UNKNOWN;
}
