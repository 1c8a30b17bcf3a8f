// Follows what passes over the program's descriptors, on behalf of those who keep requests, time
// replies and cut units.
#pragma once
#include "agent/agent.h"

void traffic_after_input(const struct call *call, long result);
void traffic_after_decrypting(const struct call *call, size_t size);
void traffic_after_traced_input(const struct call *call, long result);
void traffic_before_connect(int fd);
void traffic_before_write(int fd);
void traffic_before_close(int fd);
void traffic_forget(void); // All that clients have sent.
