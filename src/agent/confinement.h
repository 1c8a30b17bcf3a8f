// Keeps the agent within the bounds that the program sets itself as it runs.
#pragma once
#include "agent/agent.h"

// Around a call whose role is CONFINE, or one of syscall(2) that stands for such a call.
void confinement_before(const struct call *call);
void confinement_after(const struct call *call);

static inline bool confinement_concerns(const struct call *call)
{
	return call_role(call->which) == ROLE_CONFINE ||
	       (call->which == CALL_syscall &&
		UNLIKELY(call->args[0] == SYS_seccomp || call->args[0] == SYS_prctl));
}
