#include "guard/link/tally.h"

static void add_stats(const struct slot_stats *stats, uint32_t class_count,
		      uint32_t sums[][BUCKET_COUNT])
{
	for (uint32_t i = 0; i < class_count; i++)
		for (unsigned bucket = 0; stats->class_seen[i] && bucket < BUCKET_COUNT; bucket++)
			sums[i][bucket] += stats->classes[i].histogram[bucket];
}

void tally_collect(struct tally *tally, const struct exchange *exchange)
{
	const struct rules *rules = &exchange->board->rules;
	uint32_t class_count = rules->type_count + rules->loop_count;
	AUTO_FREE uint32_t(*sums)[BUCKET_COUNT] = xcalloc(class_count, sizeof(*sums));
	for (uint32_t slot = 0, used = exchange_slots_used(exchange); slot < used; slot++)
		add_stats(slots_stats(&exchange->slots, slot), class_count, sums);
	for (uint32_t i = 0; i < class_count; i++) {
		for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
			tally->fresh[i][bucket] += sums[i][bucket] - tally->seen[i][bucket];
			tally->seen[i][bucket] = sums[i][bucket];
		}
	}
}
