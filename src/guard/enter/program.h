// The command that the user asked us to start.
#pragma once
#include "base/exec.h"
#include "binary/elf/image.h"
#include "model/profile/profile.h"

struct program {
	char **argv;	     // Borrowed.
	char *path;	     // As found on PATH.
	struct image *image; // NULL for a script, and until it has been checked.
	char *agent;	     // Once it has been checked.
	struct inherited_signals signals;
};

// Finds the command. On failure, *status is how to exit.
MUST_CHECK struct error *program_find(char **argv, struct program **out, int *status);
void program_free(struct program *program);
DEFINE_AUTO(struct program *, program_free)

MUST_CHECK struct error *program_find_agent(char **path); // The one that lies beside us.
// Refuses an executable in which the agent cannot work, or, with `preloads`, cannot be preloaded.
MUST_CHECK struct error *program_check_runtime(const struct image *image, bool preloads);
// The executable of a running process, once it is clear that we may enter it.
MUST_CHECK struct error *program_identify(pid_t pid, struct image **executable);
// Opens the command's image, and refuses it if the agent cannot be preloaded into it.
MUST_CHECK struct error *program_check(struct program *program);
// Refuses a command that is neither the profile's program nor something that could launch it.
MUST_CHECK struct error *program_check_profile(const struct program *program,
					       const struct profile *profile);

// Becomes the program, with AGENT_VARIABLE set so. If that fails, says why and exits.
_Noreturn void program_exec(const struct program *program, const char *setting);
MUST_CHECK struct error *program_spawn(const struct program *program, const char *setting,
				       pid_t *pid);
// Lets go of every descriptor that the program inherited through us, but for standard error.
// Otherwise whoever waits for the program to close one would wait for us too.
void program_leave_descriptors(void);
