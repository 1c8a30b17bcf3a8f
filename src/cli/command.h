// The commands, and how each begins and ends. The help, the manual and the completions are all made
// from these rows, so they cannot disagree with the parsers.
#pragma once
#include "base/error.h"
#include "cli/option.h"

enum { EXIT_FINDING = 1, EXIT_ERROR = 2 };

// The words that are not options.
struct operands {
	// Where they go. With none of these, the command takes none.
	char ***all; // The first and every word after it, ending with NULL.
	const char **only;
	void (*parse)(struct argp_state *state, char *word);

	const char *if_none, *if_several; // The complaints, where that is a mistake.
};

struct command {
	const char *name;	 // Its own word: "train", not "detect train".
	const char *summary;	 // With none, the command is not for people, and is never listed.
	const char *usage;	 // A line for each form.
	const char *description; // What follows a \v comes after the options in the help.
	struct option_table options;
	struct operands operands;
	// Options and other words are taken in order, so that a program's own are left alone.
	bool parses_in_order;
	bool exits_as_program; // It then parses in order, and its own errors are EXIT_OWN_FAILURE.
	const char *exits;     // A sentence for the help, if the usual one will not do.
	int (*run)(void);      // NULL if it only leads to subcommands.
	const struct command *const *subcommands; // NULL, or a list that ends with NULL.
};

extern const struct command perfguard_command; // The root, from which all others are reached.
extern const struct command learn_command, run_command, attach_command, report_command, top_command,
	show_command, refine_command, diff_command, inject_command, stat_command, record_command,
	explain_command, audit_command, audit_events_command, detect_command, doctor_command,
	supervise_command;

extern const struct argp command_common_argp; // --help and the like, which every command takes.

// How it exits, as a sentence. NULL if it only leads to subcommands.
const char *command_describe_exits(const struct command *command);
// Runs the command, or the subcommand that the next words name, and returns the status to exit
// with. argv[0] is the command's full name, for messages. Exits after --help or --version, or on a
// mistake.
int command_dispatch(const struct command *command, int argc, char **argv);

// Fails if anything that was written to standard output is lost.
MUST_CHECK struct error *command_flush(void);
// Prints the error, if any, and returns the status to exit with. Output that was lost is an error.
int command_finish(struct error *err);

// How a command that stands in for a program is to exit.
struct command_ending {
	int failure_status; // After an error.
	int wait_status;    // The program's.
};

// Prints the error, if any. Otherwise it may not return, if a signal killed the program.
int command_finish_as_program(struct error *err, const struct command_ending *ending);
