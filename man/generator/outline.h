// The listed commands, with their tables of options joined. Hidden options are left out.
#pragma once
#include "base/vec.h"
#include "cli/command.h"

// What may be typed for a placeholder.
enum value_kind {
	VALUE_NONE,
	VALUE_FILE,
	VALUE_FOLDER,
	VALUE_PID,
	VALUE_EVENTS,
	VALUE_PROGRAM,	       // With its own arguments, to the end of the line.
	VALUE_FILE_OR_PROGRAM, // Files, or a program after "--".
	VALUE_CHOICE,	       // The placeholder lists the choices, as in "text|json".
	VALUE_OTHER,
};

struct outline_option {
	const char *name; // NULL if it has only a letter.
	char letter;	  // 0 if it has only a name.
	const char *placeholder, *help;
	const char *heading; // Of its group, or NULL.
	enum value_kind value;
};

struct outline {
	const struct command *command;
	char *words; // "perfguard detect train"
	char *page;  // "perfguard-detect-train"
	VEC(struct outline_option) options;
	VEC(char *) forms; // The lines of its usage, after the options. There is at least one.

	enum value_kind operand;		 // What it takes besides options.
	VEC(const struct command *) subcommands; // Those that are listed.
};

typedef VEC(struct outline) outline_vec;

outline_vec outline_make_all(void); // For perfguard itself, and each command under it.
void outline_free_all(outline_vec *outlines);
