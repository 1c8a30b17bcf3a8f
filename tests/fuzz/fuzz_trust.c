// A saved audit, and the marking of counts with one that is accepted.
#include "fuzz.h"
#include "pmu/simulation.h"
#include "pmu/trust_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct machine_identity machine = { "cpu", "1", "6.1" };
	AUTO(trust_free) struct trust *trust = NULL, *again = NULL;
	if (error_discard(trust_file_parse((const char *)data, size, &machine, NULL, &trust)) ||
	    !trust)
		return 0;
	struct count_block block = count_block_new();
	VEC_EACH(entry, &trust->events)
		count_block_add(&block, entry->event, entry->source, 1000);
	trust_mark(trust, &block);
	VEC_EACH(count, &block.counts)
		PROMISE(count->value == 1000 && !(count->corrected < 0));
	count_block_clear(&block);
	AUTO_FREE char *text = trust_file_format(trust, &machine, &(struct simulation){ true });
	error_free(trust_file_parse(text, strlen(text), &machine, NULL, &again));
	PROMISE(!again);
	return 0;
}
