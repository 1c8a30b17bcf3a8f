// A subcommand, and the parsing of values that several of them take.
#pragma once
#include "base/error.h"

#include <argp.h>

enum { EXIT_ERROR = 2 };

struct command {
	const char *name, *summary; // With no summary, it is left out of the help.
	int usage_status;	    // How to exit on a bad command line.
	int (*run)(int argc, char **argv);
};

extern const struct command learn_command, run_command, attach_command, report_command, top_command,
	show_command, refine_command, diff_command, inject_command, stat_command, record_command,
	explain_command, audit_command, detect_command, doctor_command, supervise_command;

// Options end at the first word that is not one, so those of a program to start are left alone.
void command_parse_in_order(const struct argp *parser, int argc, char **argv, void *options);
// For ARGP_KEY_ARG: this word and all after it.
char **command_take_rest(struct argp_state *state);
// A positive time, in `unit_ns` unless it ends in us, ms or s. Exits with a message if it is not.
int64_t command_parse_time(struct argp_state *state, const char *option, const char *text,
			   int64_t unit_ns);
// Prints the error, if any, and returns the status to exit with. Output that was lost is an error.
int command_finish(struct error *err);
