// A saved audit, and the marking of counts with one that is accepted.
#include "fuzz.h"
#include "pmu/simulation.h"
#include "pmu/trust_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_JSON json_t *machine = json_pack("{ss ss ss sn}", "cpu", "cpu", "microcode", "1",
					      "kernel", "6.1", "simulation");
	AUTO(trust_free) struct trust *trust = NULL, *again = NULL;
	if (error_discard(trust_file_parse((const char *)data, size, machine, &trust)) || !trust)
		return 0;
	struct count_block block = count_block_new();
	VEC_EACH(entry, &trust->events)
		count_block_add(&block, entry->event, entry->source, 1000);
	trust_mark(trust, &block);
	VEC_EACH(count, &block.counts)
		PROMISE(count->value == 1000 && !(count->corrected < 0));
	count_block_clear(&block);
	AUTO_JSON json_t *simulated = machine_identify(&(struct simulation){ true });
	AUTO_FREE char *text = trust_file_format(trust, simulated);
	error_free(trust_file_parse(text, strlen(text), machine, &again));
	PROMISE(!again);
	return 0;
}
