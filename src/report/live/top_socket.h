// How `top` finds the supervisors of a store. Each listens on an abstract Unix socket that is named
// after the store's file and a number, and answers every connection with a snapshot.
#pragma once
#include "base/macros.h"

enum { TOP_SOCKET_COUNT = 64 };

// Listens at the first free number. Returns the descriptor, or -1.
int top_socket_listen(const char *store_path);
// The next client, if it is our own user or root; or -1.
int top_socket_accept(int listener);
// A non-blocking connection, if the store's owner listens at that number; or -1.
int top_socket_connect(const char *store_path, unsigned number);
