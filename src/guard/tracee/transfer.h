// A ptrace stop makes a blocking read or write return short, if it has moved part of its bytes.
// No thread is stopped on purpose in one, but it may enter one just as it is told to stop. It is
// then made to move the rest, and the program sees a single call that did it all.
#pragma once
#include "guard/tracee/tracee.h"

// Whether this is such a call, and its descriptor one that makes it wait.
bool transfer_can_be_cut(const struct target *target, const struct arch_system_call *call);

struct transfer;
// NULL unless the thread's stop cut a transfer short. If it did, the thread is now moving the rest,
// and the tracee is the transfer's.
struct transfer *transfer_resume(struct tracee *tracee);
// Returns true once it is over: the thread is then released, and the transfer freed.
bool transfer_advance(struct transfer *transfer);
