// The tables of options, from which come argp's parser, the help, the manual and the completions.
// A process runs one command, so each command keeps what was chosen in a static struct, at whose
// fields its rows point.
#pragma once
#include "base/vec.h"
#include "pmu/simulation.h"

#include <argp.h>
#include <sys/types.h>

// A row with only `help` is a heading, one with no `help` is hidden, and a zeroed one is the last.
struct option_row {
	const char *name;
	char letter;
	const char *placeholder; // NULL if it takes no value.
	const char *help;

	// Where its value goes, which says how that is read. At most one is set.
	bool *flag;
	int *mode; // It becomes `value`.
	const char **text;
	const char **choice; // One of the placeholder's, such as "run|program".
	bool *is_json;	     // Likewise, and whether that is "json".
	const char **output_file;
	const char **output_stream; // It may be "-", for standard output.
	text_vec *each;		    // For an option that may be repeated.
	char **list;		    // Likewise, joined with commas.
	pid_t *pid;
	uint64_t *count;      // From `least` to `most`.
	int64_t *duration_ns; // Positive. A bare number is of `unit`.
	int64_t *size_bytes;  // Whole KiB, from `unit` to `most`. A bare number is of `unit`.
	void (*parse)(struct argp_state *state, char *value); // For any other kind.

	int64_t least, most, unit, value;
};

struct option_table {
	const struct option_row *rows;
	// Runs once all is read, and after the checks of the tables that follow. May be NULL.
	void (*check)(struct argp_state *state);
	const struct option_table *next; // Options that are shared with other commands, or NULL.
	const char *heading; // If there is one, even "", the help keeps these options apart.
};

// clang-format off
#define FORMAT_OPTION(field, json_is) \
	{ "format", 'f', "text|json", "Print text (the default), or JSON: " json_is, \
	  .is_json = (field) }
#define QUIET_OPTION(field) \
	{ "quiet", 'q', NULL, "Announce nothing but warnings and errors", .flag = (field) }
#define STORE_OPTION(field, what) \
	{ "output", 'o', "STORE", "Add " what " to this store (default: " DEFAULT_STORE ")", \
	  .output_file = (field) }
// clang-format on

extern const struct option_table simulate_options; // --simulate and --sim-*.
extern struct simulation chosen_simulation;	   // What they have said.

// The rows as argp wants them. The result is the caller's.
struct argp_option *option_rows_for_argp(const struct option_table *table);
// The argp parser for those. Its input is the table.
error_t option_parse(int key, char *value, struct argp_state *state);

// The rest are for `parse` and `check`. `option` is a long name, such as "--repeat". Each function
// that is given the state exits with a message if the text will not do.

// Such as 50000, 50,000 or 5e4.
int64_t option_count(struct argp_state *state, const char *option, const char *text, int64_t least,
		     int64_t most);
// Plain digits only, since 12,345 could be meant as a list. False unless it is from 1 to `most`.
bool option_read_id(const char *text, int64_t most, int64_t *out);
pid_t option_pid(struct argp_state *state, const char *option, const char *text);
int64_t option_duration_ns(struct argp_state *state, const char *option, const char *text,
			   int64_t unit_ns);
// A number, perhaps with a % after it. False if the text is anything else.
bool option_read_percent(const char *text, double *number, bool *has_percent_sign);
void option_check_choice(struct argp_state *state, const char *option, const char *text,
			 const char *placeholder);

// For an operand: this word and all after it, ending with NULL.
char **option_take_rest(struct argp_state *state);
void option_need_program(struct argp_state *state, char **command);
// For a command that takes either a program or -p.
void option_need_target(struct argp_state *state, char **command, pid_t pid);
