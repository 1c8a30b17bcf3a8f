// The sockets by which agents reach the supervisor. Nothing here ever waits for an agent.
#pragma once
#include "guard/link/shmem.h"

#include <pthread.h>

struct listener {
	struct shmem *shmem;
	pid_t root;	  // Processes of other users are heard only if they descend from this one.
	char address[48]; // For AGENT_VARIABLE.
	int joins;
	int requests; // Readable when an agent asks for a plan.
	pthread_t thread;
};

// A thread admits those who join, so that they need not wait while a module or a trace is read.
MUST_CHECK struct error *listener_open(struct shmem *shmem, pid_t root, struct listener **out);
void listener_free(struct listener *listener); // Accepts NULL.
DEFINE_AUTO(struct listener *, listener_free)

// Takes the next request for a plan, if there is one. Its path is terminated.
bool listener_next_request(const struct listener *listener, struct plan_request *request,
			   pid_t *asker);
