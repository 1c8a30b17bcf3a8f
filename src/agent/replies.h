// Times a request that no unit covers, because its reply comes in a later turn or from another
// thread. The clock starts at its last byte, so that a slow sender does not count, and stops when
// the reply begins, so that a request with none is never late.
#pragma once
#include "agent/agent.h"

// These are only for while agent.late_reply_ticks is set.
void replies_note_request(int fd, bool is_owed); // After inputs_keep.
void replies_note_reply(int fd);		 // To a client that is owed one.
void replies_note_question(int fd);		 // To a back end, or a connect.
void replies_note_answer(int fd);		 // From it, or our close.
void replies_before_idle(void);
void replies_after_idle(void);

// These are for the unit that is ending. The record is NULL if there is no memory for it.
struct late_reply *replies_describe_unit(unsigned class, uint64_t now);
// They show it to the learner by the same route: for a type's verb, and for an interpreter's kinds.
void replies_sample_type(unsigned class, uint64_t now);
void replies_sample_kind(unsigned class, uint64_t now);
void replies_wipe(void);
