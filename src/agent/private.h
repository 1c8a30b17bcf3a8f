// Tables for what clients send. They are mapped as they are needed, and no child or core dump gets
// their contents. They are never unmapped, since a thread may be using one as we detach.
#pragma once
#include "agent/agent.h"

enum { PRIVATE_CHUNK_BYTES = 32 << 10 };

struct private_table {
	char *_Atomic chunks[256];
};

// A record that is zeroed at first; or NULL if there is no room for it.
void *private_record(struct private_table *table, size_t index, size_t size);
void private_wipe(struct private_table *table);
