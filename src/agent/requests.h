// Cuts units in a program whose loop is an interpreter's. There any wait may come from any caller,
// so a wait is judged by what it is for, and by whether the thread owes a client a reply.
//
// Only a thread that has read or answered a client has units. Each ends at an idle wait, and the
// next starts when that returns. A wait is idle unless something shows that it holds up a request.
#pragma once
#include "agent/agent.h"

// What a call waits for.
enum awaited {
	AWAITS_NOTHING,	 // It is part of the unit.
	AWAITS_CLIENT,	 // Or a connection.
	AWAITS_EVENTS,	 // An epoll set.
	AWAITS_BACK_END, // Or only time.
	AWAITS_OWN_KIND, // Another thread, a child or a signal.
};

void requests_forget(void);
// Ends the unit if the wait is idle. The result is for requests_after_wait.
enum awaited requests_before_wait(const struct call *call);
void requests_after_wait(const struct call *call, enum awaited awaited, long result);
void requests_after_read(int fd); // That began before we came.
void requests_before_reply(void);
