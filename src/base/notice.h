// Messages on standard error. Each is a single write, so that it is not torn, and is made
// printable, since names come from files that we did not write.
#pragma once
#include "base/macros.h"

void notice(const char *format, ...) PRINTF(1);
// The detail, which may be NULL, goes on a second line.
void notice_with_detail(const char *message, const char *detail);

// From now on, a message that nobody is reading is dropped. For a process that shares the stream
// with a watched program, or that must not be held up itself.
void notice_never_block(void);

#define NOTICE_ONCE(...)                     \
	do {                                 \
		static _Atomic bool said_;   \
		if (!said_)                  \
			notice(__VA_ARGS__); \
		said_ = true;                \
	} while (0)
