// Looks for processes that serve the program's clients without its agent. None of them asks to
// join: a successor that a server starts to upgrade itself, a worker whose loader ignored
// LD_PRELOAD, or a program that the agent cannot enter, behind a launcher.
#pragma once
#include "base/vec.h"
#include "guard/link/shmem.h"

// A process that the program started, and that may have no agent.
struct outsider {
	pid_t pid;
	uint32_t looks;
	bool is_namesake; // It runs the program, in this build or another.
	bool is_unguarded, listens;
};

// The guarded process from which the others descend.
struct leader {
	pid_t pid; // Or 0.
	uint32_t looks;
	ino_t executable;
	u64_vec listeners; // A set, which outlasts it.
};

// Whoever makes one sets the first three, and keeps the next two up to date.
struct unguarded_search {
	const struct shmem *shmem;
	pid_t root;	     // What the user named, or started it from.
	bool follows;	     // A successor will be attached to.
	const char *program; // Its path, or NULL until that is known.
	bool awaits_load;    // While so, any program that listens may be the one that was meant.
	bool has_warned;
	int64_t next_ns;
	u32_vec seen; // A set: every process, at the last look.
	VEC(struct outsider) outsiders;
	struct leader leader;
};

void unguarded_search_free(struct unguarded_search *search);
bool unguarded_search_step(struct unguarded_search *search); // Returns whether a look was due.
size_t unguarded_count(const struct unguarded_search *search);
// Only of one that is unguarded, and only once for each search.
void unguarded_warn(struct unguarded_search *search, const struct outsider *outsider);
// Once the guarded processes have ended: the one that has taken over from them, or 0.
pid_t unguarded_find_successor(struct unguarded_search *search);
