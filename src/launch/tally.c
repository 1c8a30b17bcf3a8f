#include "launch/tally.h"

void tally_collect(struct tally *tally, const struct exchange *exchange)
{
	const struct rules *rules = &exchange->board->rules;
	uint32_t class_count = rules->type_count + rules->loop_count;
	AUTO_FREE uint32_t *sums = xcalloc(class_count, sizeof(uint32_t[BUCKET_COUNT]));
	for (uint32_t slot = 0, used = exchange_slots_used(exchange); slot < used; slot++) {
		const struct ledger *ledger = slots_ledger(&exchange->slots, slot);
		for (uint32_t class = 0; class < class_count; class ++)
			for (unsigned bucket = 0;
			     ledger->class_seen[class] && bucket < BUCKET_COUNT; bucket++)
				sums[class * BUCKET_COUNT + bucket] +=
					ledger->classes[class].histogram[bucket];
	}
	for (uint32_t class = 0; class < class_count; class ++) {
		for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
			uint32_t sum = sums[class * BUCKET_COUNT + bucket];
			tally->fresh[class][bucket] += sum - tally->seen[class][bucket];
			tally->seen[class][bucket] = sum;
		}
	}
}
