// A thread that we have borrowed at one of its waits, to make calls in its process.
#pragma once
#include "guard/enter/attach/party.h"

struct loan {
	struct tracee *tracee;
	uint64_t scratch; // The part of its stack that is ours to fill.
	size_t scratch_size, scratch_used;
	int saved_errno;
	// While it is set, an open of this path gets a copy of this descriptor instead. The file
	// can then be loaded whatever the process's root and user.
	const char *lent_path;
	int lent_fd;
};

// Nothing runs until the first call. The party's release ends the loan.
MUST_CHECK struct error *loan_begin(struct tracee *tracee, size_t scratch_size, struct loan *out);
// Copies the bytes to the scratch space. Returns their address, or 0 if it is full.
uint64_t loan_put(struct loan *loan, const void *bytes, size_t size);
MUST_CHECK struct error *loan_call(struct loan *loan, uint64_t function, const uint64_t args[4]);
// Gives the process copies of one or two descriptors of ours, and says what it knows them as.
MUST_CHECK struct error *loan_give(struct loan *loan, const int *ours, size_t count, int *theirs);
void loan_close(struct loan *loan, int theirs);
