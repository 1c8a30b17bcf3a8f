#include "model/profile/latencies.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

void latencies_set(latency_vec *latencies, const uint64_t counts[BUCKET_COUNT], double ticks_per_ns)
{
	latencies->count = 0;
	for (unsigned i = 0; i < BUCKET_COUNT; i++) {
		int64_t from_ns = llround((double)bucket_start_ticks(i) / ticks_per_ns);
		int64_t to_ns = llround((double)bucket_start_ticks(i + 1) / ticks_per_ns);
		latencies_add(latencies, (struct latency_bucket){ from_ns, to_ns, counts[i] });
	}
}

bool latencies_add(latency_vec *latencies, struct latency_bucket bucket)
{
	bucket.from_ns = MAX(bucket.from_ns, 1);
	if (bucket.from_ns >= bucket.to_ns || bucket.to_ns > LONGEST_LATENCY_NS || !bucket.count ||
	    bucket.count > MOST_IN_BUCKET)
		return false;
	vec_push(latencies, bucket);
	return true;
}

uint64_t latencies_total(const latency_vec *latencies)
{
	uint64_t total = 0;
	VEC_EACH(bucket, latencies)
		total += bucket->count;
	return total;
}

double latencies_share_below(const latency_vec *latencies, double ns)
{
	double below = 0, total = 0;
	VEC_EACH(bucket, latencies) {
		double part =
			(ns - (double)bucket->from_ns) / (double)(bucket->to_ns - bucket->from_ns);
		below += (double)bucket->count * fmin(fmax(part, 0), 1);
		total += (double)bucket->count;
	}
	return below / total;
}

double latencies_quantile_ns(const latency_vec *latencies, double share)
{
	enum { HALVINGS = 32 };
	double low = LONGEST_LATENCY_NS, high = 1;
	VEC_EACH(bucket, latencies) {
		low = fmin(low, (double)bucket->from_ns);
		high = fmax(high, (double)bucket->to_ns);
	}
	for (int i = 0; i < HALVINGS; i++) {
		double middle = sqrt(low * high);
		if (latencies_share_below(latencies, middle) < share)
			low = middle;
		else
			high = middle;
	}
	return high;
}

char *latencies_format(const latency_vec *latencies)
{
	char *text = NULL;
	FILE *out = xopen_memstream(&text);
	VEC_EACH(bucket, latencies)
		fprintf(out, "%s%" PRId64 "-%" PRId64 "=%" PRIu64,
			bucket == latencies->items ? "" : " ", bucket->from_ns, bucket->to_ns,
			bucket->count);
	fclose(out);
	return text;
}

bool latencies_parse(const char *text, latency_vec *latencies)
{
	for (char *end; *text; text = end) {
		struct latency_bucket bucket = { strtoll(text, &end, 10) };
		bucket.to_ns = *end == '-' ? strtoll(end + 1, &end, 10) : 0;
		bucket.count = *end == '=' ? strtoull(end + 1, &end, 10) : 0;
		if (!latencies_add(latencies, bucket))
			return false;
	}
	return true;
}
