// A ptrace stop makes epoll_wait fail, and we restart it. Its timeout would start afresh and the
// program's timers be late, so we deduct the time that the scheduler says it has already slept.
#pragma once
#include "guard/tracee/target.h"

struct sleep_record {
	int64_t since_ns; // The call began no later than this. 0 if it is not known.
	uint64_t turns;	  // How often the thread had been given a CPU.
};

// For a thread that is asleep in this call.
struct sleep_record timeout_observe(const struct target *target, pid_t tid,
				    const struct arch_system_call *call);
// Just before the thread is told to stop: forgets the record if it has run since.
void timeout_confirm(const struct target *target, pid_t tid, struct sleep_record *record);
// Once it has stopped, with its call set to be made again: shortens the timeout in its registers.
void timeout_deduct(const struct target *target, pid_t tid, const struct sleep_record *record,
		    arch_user_regs *user);
