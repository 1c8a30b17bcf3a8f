#include "model/store/evidence.h"
#include "report/work.h"
#include "unit.h"

#include <math.h>

static struct incident *computing(int64_t usual_ns, int64_t running_ns, double ipc)
{
	struct incident *incident = incident_new();
	incident->cause = CAUSE_ON_CPU;
	incident->usual_ns = usual_ns;
	incident->elapsed_ns = incident->split_ns[CAUSE_ON_CPU] = running_ns;
	count_block_add(&incident->counters, "instructions", SOURCE_HARDWARE, ipc * 1e7);
	count_block_add(&incident->counters, "cycles", SOURCE_HARDWARE, 1e7);
	return incident;
}

static enum work judge(int64_t usual_ns, int64_t running_ns, double ipc)
{
	AUTO(incident_free) struct incident *incident = computing(usual_ns, running_ns, ipc);
	return work_judge(incident);
}

static void no_fall_in_ipc_explains_a_thousandfold_slowdown(void **state)
{
	assert_int_equal(judge(MS / 10, 100 * MS, 0.2), WORK_MORE); // At most 20 times of 1000.
}

static void crawling_unit_that_is_a_few_times_slower_did_the_same_work(void **state)
{
	assert_int_equal(judge(5 * MS, 20 * MS, 0.2), WORK_SLOWER); // At least 3.75 times of 4.
}

static void verdict_that_depends_on_the_usual_ipc_is_withheld(void **state)
{
	assert_int_equal(judge(5 * MS, 20 * MS, 1), WORK_UNKNOWN);
	assert_int_equal(judge(5 * MS, 20 * MS, 2.5), WORK_MORE);
}

static void missing_or_dead_counts_give_no_verdict(void **state)
{
	assert_int_equal(judge(MS, 1000 * MS, NAN), WORK_UNKNOWN);
	assert_int_equal(judge(MS, 1000 * MS, 0), WORK_UNKNOWN);
	assert_int_equal(judge(-1, 1000 * MS, 1), WORK_UNKNOWN);
	AUTO(incident_free) struct incident *incident = computing(MS, 1000 * MS, 1);
	incident->counters.counts.items[1].trust = TRUST_DEAD;
	assert_int_equal(work_judge(incident), WORK_UNKNOWN);
}

static void counts_keep_their_provenance_in_a_store(void **state)
{
	AUTO(incident_free) struct incident *stored = computing(MS, 1000 * MS, 1.5);
	AUTO(incident_free) struct incident *read = incident_new();
	stored->counters.counts.items[0].trust = TRUST_NOISY;
	stored->counters.counts.items[1].state = COUNT_NEVER_RAN;
	stored->counters.counts.items[1].value = NAN;
	AUTO_FREE char *text = evidence_encode(stored);
	require(evidence_decode(text, read) && read->counters.counts.count == 2);
	const struct count *counts = read->counters.counts.items;
	assert_true(counts[0].value == 1.5e7 && isnan(counts[0].corrected));
	assert_int_equal(counts[0].trust, TRUST_NOISY);
	assert_int_equal(counts[0].source, SOURCE_HARDWARE);
	assert_true(counts[1].state == COUNT_NEVER_RAN && isnan(counts[1].value));
}

RUN_TESTS(TEST(no_fall_in_ipc_explains_a_thousandfold_slowdown),
	  TEST(crawling_unit_that_is_a_few_times_slower_did_the_same_work),
	  TEST(verdict_that_depends_on_the_usual_ipc_is_withheld),
	  TEST(missing_or_dead_counts_give_no_verdict),
	  TEST(counts_keep_their_provenance_in_a_store))
