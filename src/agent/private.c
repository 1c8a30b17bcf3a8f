#include "agent/private.h"

static char *map_chunk(char *_Atomic *place)
{
	char *chunk = agent_alloc(PRIVATE_CHUNK_BYTES), *other = NULL;
	if (!chunk)
		return NULL;
	if (SYS(madvise, chunk, PRIVATE_CHUNK_BYTES, MADV_WIPEONFORK) == 0 &&
	    SYS(madvise, chunk, PRIVATE_CHUNK_BYTES, MADV_DONTDUMP) == 0 &&
	    atomic_compare_exchange_strong(place, &other, chunk))
		return chunk;
	SYS(munmap, chunk, PRIVATE_CHUNK_BYTES);
	return other;
}

void *private_record(struct private_table *table, size_t index, size_t size)
{
	size_t per_chunk = PRIVATE_CHUNK_BYTES / size;
	if (index / per_chunk >= LENGTH(table->chunks))
		return NULL;
	char *_Atomic *place = &table->chunks[index / per_chunk];
	char *chunk = *place ?: map_chunk(place);
	return chunk ? chunk + index % per_chunk * size : NULL;
}

// The kernel will not drop pages that the program has locked.
void private_wipe(struct private_table *table)
{
	for (size_t i = 0; i < LENGTH(table->chunks); i++) {
		char *chunk = table->chunks[i];
		if (chunk && SYS(madvise, chunk, PRIVATE_CHUNK_BYTES, MADV_DONTNEED) < 0)
			memset(chunk, 0, PRIVATE_CHUNK_BYTES);
	}
}
