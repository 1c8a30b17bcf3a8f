// Tells a client's connection from one that the program made, however long ago either was opened.
#pragma once
#include "agent/agent.h"

bool clients_include(int fd); // True for a listener too.
// Whether the call waits for a connection, or for input on a client's.
bool clients_are_awaited(const struct call *call);
void clients_note_listener(int fd);
