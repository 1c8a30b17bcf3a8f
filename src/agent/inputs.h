// Keeps the start of each thread's latest input from a client, for the supervisor to parse should
// the unit overrun. See abi/request.h.
#pragma once
#include "agent/agent.h"

// Gives the thread that has just taken this slot a place for it.
void inputs_begin_thread(uint32_t slot);
// For each read of a client, while replies are seen. Returns whether it continues a request.
bool inputs_follow_stream(int fd, bool is_owed);
// For a read that gave `size` bytes. The caller has the slot's unit as it will be after the read.
void inputs_keep(const struct call *read, int fd, size_t size, bool is_owed, bool is_in_marker);
// The unit that has just begun works on the latest input, if that was from this client.
void inputs_pass_to_unit(int fd);
const struct kept_request *inputs_latest(int fd); // NULL unless it is the start of that client's.
void inputs_note_close(int fd);
void inputs_wipe(void);
