// A subcommand, and the parsing of values that several of them take.
#pragma once
#include "base/error.h"

#include <argp.h>

enum { EXIT_ERROR = 2 };

#define EXITS_0_OR_2 "Exits 0, or 2 on an error."
#define EXITS_AS_PROGRAM                                               \
	"Exits as the program does; with 125 on an error of its own; " \
	"and with 126 or 127 if the program cannot start."

// The help, the manual and the completions are all made from these.
struct command {
	const char *name;    // Its own word: "train", not "detect train".
	const char *summary; // With none, the command is not for people, and is never listed.
	int usage_status;    // How to exit on a bad command line.
	int (*run)(int argc, char **argv);	  // NULL if it only leads to its subcommands.
	const struct argp *argp;		  // Every listed command has one.
	const char *exits;			  // A sentence; NULL where `run` is.
	const struct command *const *subcommands; // NULL, or a list that ends with NULL.
};

extern const struct command perfguard_command; // The root: all others are its subcommands.
extern const struct command learn_command, run_command, attach_command, report_command, top_command,
	show_command, refine_command, diff_command, inject_command, stat_command, record_command,
	explain_command, audit_command, audit_events_command, detect_command, doctor_command,
	supervise_command;

// Runs the command, or the subcommand that the next words name. Returns the status to exit with.
int command_dispatch(const struct command *command, int argc, char **argv);

// Options end at the first word that is not one, so those of a program to start are left alone.
void command_parse_in_order(const struct argp *parser, int argc, char **argv, void *options);
// For ARGP_KEY_ARG: this word and all after it.
char **command_take_rest(struct argp_state *state);
// A positive time, in `unit_ns` unless it ends in us, ms or s. Exits with a message if it is not.
int64_t command_parse_time(struct argp_state *state, const char *option, const char *text,
			   int64_t unit_ns);
// Prints the error, if any, and returns the status to exit with. Output that was lost is an error.
int command_finish(struct error *err);
