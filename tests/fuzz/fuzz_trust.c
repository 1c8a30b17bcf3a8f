// A saved audit, and the marking of counts with one that is accepted.
#include "audit/saved.h"
#include "counters/simulation.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct machine_identity machine = { "cpu", "1", "6.1" };
	AUTO(trust_free) struct trust *trust = NULL, *again = NULL;
	if (error_discard(saved_audit_parse((const char *)data, size, &machine, NULL, &trust)) ||
	    !trust)
		return 0;
	struct count_block block = count_block_new();
	VEC_EACH(entry, &trust->events)
		count_block_add(&block, entry->event, entry->source, 1000);
	trust_mark(trust, &block);
	VEC_EACH(count, &block.counts)
		PROMISE(count->value == 1000 && !(count->corrected < 0));
	count_block_clear(&block);
	AUTO_FREE char *text = saved_audit_format(trust, &machine, &(struct simulation){ true });
	error_free(saved_audit_parse(text, strlen(text), &machine, NULL, &again));
	PROMISE(!again);
	return 0;
}
