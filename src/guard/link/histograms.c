#include "guard/link/histograms.h"

static void add_stats(const struct slot_stats *stats, uint32_t class_count,
		      uint32_t sums[][BUCKET_COUNT])
{
	for (uint32_t i = 0; i < class_count; i++)
		for (unsigned bucket = 0; stats->class_seen[i] && bucket < BUCKET_COUNT; bucket++)
			sums[i][bucket] += stats->classes[i].histogram[bucket];
}

void histograms_collect(struct histograms *histograms, const struct shmem *shmem)
{
	const struct rules *rules = &shmem->board->rules;
	uint32_t class_count = rules->type_count + rules->loop_count;
	AUTO_FREE uint32_t(*sums)[BUCKET_COUNT] = xcalloc(class_count, sizeof(*sums));
	for (uint32_t slot = 0, used = shmem_slots_used(shmem); slot < used; slot++)
		add_stats(slots_stats(&shmem->slots, slot), class_count, sums);
	for (uint32_t i = 0; i < class_count; i++) {
		for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
			histograms->counts[i][bucket] +=
				sums[i][bucket] - histograms->last_sums[i][bucket];
			histograms->last_sums[i][bucket] = sums[i][bucket];
		}
	}
}

uint64_t histogram_total(const uint64_t counts[BUCKET_COUNT])
{
	uint64_t total = 0;
	for (unsigned i = 0; i < BUCKET_COUNT; i++)
		total += counts[i];
	return total;
}
