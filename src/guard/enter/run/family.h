// Every process that a command gives rise to, daemons included: we adopt the orphans.
#pragma once
#include "base/vec.h"
#include "guard/enter/program.h"

struct family {
	int signals;	       // Readable when family_tend has something to do.
	pid_t child;	       // 0 once it has ended.
	int status;	       // The child's.
	int end_signal;	       // The latest request to end, which orphans must also get; or 0.
	bool spares_our_group; // It came from the terminal, so they have had it.
	u32_vec told;
};

MUST_CHECK struct error *family_start(const struct program *program, const char *setting,
				      struct family *out);
void family_free(struct family *family);
// Reaps, and passes signals on. Never blocks.
void family_tend(struct family *family);
bool family_has_children(void);
