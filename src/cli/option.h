// What many commands take, so that all of them spell it alike. `option` is a long name, such as
// "--repeat". Each function exits with a message if the text will not do.
#pragma once
#include "base/macros.h"
#include "pmu/simulation.h"

#include <argp.h>
#include <sys/types.h>

// clang-format off
// Rows for a table of options.
#define FORMAT_OPTION(json_is) \
	{ "format", 'f', "text|json", 0, "Print text (the default), or JSON: " json_is }
#define QUIET_OPTION { "quiet", 'q', 0, 0, "Announce nothing but warnings and errors" }
#define STORE_OPTION(what) \
	{ "output", 'o', "STORE", 0, "Add " what " to this store (default: " DEFAULT_STORE ")" }

// For a list of child parsers. Its options stay together in the help, after the command's own.
#define SIMULATION_CHILD { &simulate_argp, .header = "Without a PMU:", .group = 1 }
// clang-format on

// Gives --simulate and --sim-*. Its input is a zeroed struct simulation.
extern const struct argp simulate_argp;

// What the options that several commands share have said.
struct shared_choices {
	bool as_json, is_quiet;
	char *events; // Every -e, joined; or NULL. It is the command's to free.
	pid_t pid;
	struct simulation simulation;
	char **operands; // The program and its arguments, or the files; or NULL.
};

// For the keys that a command's own parser leaves: -f, -q, -e, -p and the operands. The command's
// table says which of them it takes. Its first child, if it has any, must be SIMULATION_CHILD.
error_t option_parse_shared(int key, char *value, struct argp_state *state,
			    struct shared_choices *shared);
// For a command that takes either a program or -p.
void option_need_target(struct argp_state *state, const struct shared_choices *shared);

// Such as 50000, 50,000 or 5e4.
int64_t option_count(struct argp_state *state, const char *option, const char *text, int64_t least,
		     int64_t most);
// Plain digits only, since 12,345 could be meant as a list. False unless it is from 1 to `most`.
bool option_read_id(const char *text, int64_t most, int64_t *out);
pid_t option_pid(struct argp_state *state, const char *option, const char *text);
// Positive. A bare number is of `unit_ns`.
int64_t option_duration_ns(struct argp_state *state, const char *option, const char *text,
			   int64_t unit_ns);
// A positive number of whole KiB. A bare number is of `unit_bytes`.
int64_t option_size_bytes(struct argp_state *state, const char *option, const char *text,
			  int64_t unit_bytes, int64_t most_bytes);
// A number, perhaps with a % after it. False if the text is anything else.
bool option_read_percent(const char *text, double *number, bool *has_percent_sign);

// The choices are the option's own placeholder, such as "text|json".
void option_check_choice(struct argp_state *state, const char *option, const char *text);
bool option_is_json(struct argp_state *state, const char *format);

// Each returns the value of --output. Only a stream may be "-", for standard output.
const char *option_output_file(struct argp_state *state, const char *path);
const char *option_output_stream(struct argp_state *state, const char *path);

// For ARGP_KEY_ARG: this word and all after it, ending with NULL.
char **option_take_rest(struct argp_state *state);
void option_need_program(struct argp_state *state, char **command);
