#include "pmu/count.h"

#include <math.h>

const char *const count_source_names[] = { "hardware", "software", "simulated" };
const char *const count_trust_names[] = { "unaudited", "exact", "biased",
					  "noisy",     "dead",	"unsupported" };

struct count_block count_block_new(void)
{
	return (struct count_block){ .runs = 1, .elapsed_s = NAN, .interval_end_s = NAN };
}

void count_block_clear(struct count_block *block)
{
	VEC_EACH(count, &block->counts)
		free(count->event);
	vec_free(&block->counts);
	free(block->title);
	*block = count_block_new();
}

struct count *count_block_add(struct count_block *block, const char *event,
			      enum count_source source, double value)
{
	return vec_push(&block->counts, { .event = xstrdup(event),
					  .source = source,
					  .value = value,
					  .running_share = 1,
					  .deviation = NAN,
					  .corrected = NAN,
					  .noise = NAN });
}

const struct count *count_block_find(const struct count_block *block, const char *event)
{
	VEC_EACH(count, &block->counts)
		if (strcmp(count->event, event) == 0)
			return count;
	return NULL;
}

const char *count_source_name(enum count_source source)
{
	return count_source_names[source];
}

const char *count_trust_name(enum count_trust trust)
{
	return count_trust_names[trust];
}
