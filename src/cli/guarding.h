// The options that `run` and `attach` share, and the profile that they lead to.
#pragma once
#include "cli/option.h"
#include "guard/watch/session.h"

struct guarding {
	const char *profile_path;
	const char *request_level;
	bool relearns, hides_peers;
	struct supervisor_options supervisor;
};

extern const struct option_table guarding_options;
extern struct guarding guarding; // What they have said.

// Loads the profile that the user named.
MUST_CHECK struct error *guarding_load(void);
// Loads the one last learned for this program, if any. The image is NULL for a script.
// Its arguments, the `words`, must last.
void guarding_recall(const struct image *image, char *const *words);
// Makes a running process the one to attach to, and loads its profile, named or saved.
MUST_CHECK struct error *guarding_choose_process(pid_t pid);
