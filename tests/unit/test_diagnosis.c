// What only live counts can have. Saved ones are tested through `explain`.
#include "counters/explain/diagnosis.h"
#include "unit.h"

#include <math.h>

static struct diagnosis diagnose_branchy(enum count_source source, enum count_trust trust,
					 double corrected)
{
	struct count_block block = count_block_new();
	count_block_add(&block, "cycles", source, 1e9);
	count_block_add(&block, "instructions", source, 5e8)->corrected = corrected;
	count_block_add(&block, "branch-misses", source, 2e7)->trust = trust;
	struct diagnosis diagnosis = diagnosis_of(&block);
	count_block_clear(&block);
	return diagnosis;
}

static void check(struct diagnosis diagnosis, enum bottleneck verdict, const char *caveat)
{
	assert_int_equal(diagnosis.verdict, verdict);
	require(diagnosis.caveats.count == 1);
	assert_non_null(strstr(diagnosis.caveats.items[0], caveat));
	diagnosis_clear(&diagnosis);
}

static void simulated_counts_have_no_ipc(void **state)
{
	struct diagnosis diagnosis = diagnose_branchy(SOURCE_SIMULATED, TRUST_UNAUDITED, NAN);
	assert_true(isnan(diagnosis.ipc));
	check(diagnosis, BOTTLENECK_BRANCHES, "simulated");
}

static void a_noisy_event_is_named_and_a_correction_used(void **state)
{
	struct diagnosis diagnosis = diagnose_branchy(SOURCE_HARDWARE, TRUST_NOISY, 4e8);
	assert_float_equal(diagnosis.ipc, 0.4, 1e-6);
	check(diagnosis, BOTTLENECK_BRANCHES, "branch-misses, which the audit found noisy");
}

static void a_dead_event_withholds_the_verdict(void **state)
{
	check(diagnose_branchy(SOURCE_HARDWARE, TRUST_DEAD, NAN), BOTTLENECK_UNKNOWN, "dead");
}

RUN_TESTS(TEST(simulated_counts_have_no_ipc), TEST(a_noisy_event_is_named_and_a_correction_used),
	  TEST(a_dead_event_withholds_the_verdict))
