// Makes traces from a short notation, with the functions of fixtures/learning/callers.S.
//
//	parse            a call that returns
//	serve( ... )     a call with others beneath it; it may stay open until a later script_play
//	?serve( ... )    one that began before the trace, as did all of its callers
//	~serve( ... )    one that began in a gap of the trace
//	*get             a call through a pointer
//	get@3            a call from the caller's third site, and not from the one that is its own
//	!read:bi         a call of libc's, which may block (b), was woken (w), got input (i),
//	                 has its own descriptor (o), the terminal (t) or the latest pipe (p),
//	                 waits for a client (c), or ends the thread (e)
//	|                the thread opens a pipe
#pragma once
#include "guard/learn/analysis.h"
#include "unit.h"

struct script {
	struct catalog catalog;
	struct traces traces;
	struct script_thread {
		struct trace_reader *reader;
		struct trace_record frames[32];
		size_t depth, unseen_depth;
	} threads[4], *thread;
};

struct script *script_new(void); // Its first thread is the main one of process 1.
void script_free(struct script *script);
DEFINE_AUTO(struct script *, script_free)
// Goes on with this thread. The process counts only the first time.
void script_switch(struct script *script, unsigned thread, pid_t pid);
void script_play(struct script *script, unsigned times, const char *text);
struct profile *script_learn(struct script *script, const char *unit);

// A loop that polls, up to the point at which it is about to turn.
#define POLLING "main( start_up loop( "
#define TURN(work) "poller( !epoll_wait:bw " work " ) "
#define REQUEST(work) "*on_client( receive( !read:wi ) parse " work " reply ) "
