#include "pmu/simulation.h"
#include "pmu/trust_file.h"
#include "unit.h"

#include <math.h>

static struct trust *sample_audit(void)
{
	struct trust *trust = xcalloc(1, sizeof(*trust));
	trust->disturbance_events[BY_PAGE_FAULT] = xstrdup("page-faults");
	struct event_trust *entry = trust_add(trust, "branches", SOURCE_HARDWARE);
	entry->verdict = TRUST_BIASED;
	entry->spread = 0.001;
	entry->deviation = 100;
	entry->overcount[BY_PAGE_FAULT] = 2;
	entry->most_skid = 205;
	trust_add(trust, "r1234", SOURCE_HARDWARE)->verdict = TRUST_DEAD;
	return trust;
}

static void spellings_of_one_event_share_its_verdict(void **state)
{
	AUTO(trust_free) struct trust *trust = sample_audit();
	const char *same[] = { "branches:u", "branch-instructions:upp", "cpu/branches/u" };
	for (size_t i = 0; i < LENGTH(same); i++)
		assert_int_equal(trust_verdict(trust, same[i]), TRUST_BIASED);
	assert_int_equal(trust_verdict(trust, "branch-misses"), TRUST_UNAUDITED);
	assert_int_equal(trust_verdict(trust, "branches:taken"), TRUST_UNAUDITED);
	assert_int_equal(trust_verdict(NULL, "branches"), TRUST_UNAUDITED);
}

static void a_count_is_corrected_only_beside_its_cause(void **state)
{
	AUTO(trust_free) struct trust *trust = sample_audit();
	struct count_block block = count_block_new();
	count_block_add(&block, "branches:u", SOURCE_HARDWARE, 1000);
	trust_mark(trust, &block);
	assert_true(isnan(block.counts.items[0].corrected));
	assert_string_equal(trust_correcting_event(trust, BY_PAGE_FAULT), "page-faults");
	count_block_add(&block, "faults", SOURCE_SOFTWARE, 30);
	trust_mark(trust, &block);
	assert_float_equal(block.counts.items[0].corrected, 940, 0);
	count_block_clear(&block);
}

static void verdicts_stay_off_counts_that_they_do_not_describe(void **state)
{
	AUTO(trust_free) struct trust *trust = sample_audit();
	struct count_block block = count_block_new();
	count_block_add(&block, "r1234", SOURCE_HARDWARE, 0);
	count_block_add(&block, "r1234", SOURCE_HARDWARE, 5);
	count_block_add(&block, "branches:k", SOURCE_HARDWARE, 5);
	count_block_add(&block, "branches", SOURCE_SIMULATED, 5);
	trust_mark(trust, &block);
	for (size_t i = 0; i < block.counts.count; i++)
		assert_int_equal(block.counts.items[i].trust, i ? TRUST_UNAUDITED : TRUST_DEAD);
	count_block_clear(&block);
}

static void noise_grows_with_the_count_from_a_floor(void **state)
{
	AUTO(trust_free) struct trust *trust = sample_audit();
	struct count_block block = count_block_new();
	count_block_add(&block, "branches", SOURCE_HARDWARE, 1e6);
	count_block_add(&block, "branches", SOURCE_HARDWARE, 1000);
	count_block_add(&block, "cycles", SOURCE_HARDWARE, 1e6);
	trust_mark(trust, &block);
	assert_float_equal(block.counts.items[0].noise, 3640, 0.01);
	assert_float_equal(block.counts.items[1].noise, 364, 0.01);
	assert_true(isnan(block.counts.items[2].noise));
	count_block_clear(&block);
}

static void an_audit_holds_for_its_own_machine_alone(void **state)
{
	AUTO(trust_free) struct trust *trust = sample_audit(), *loaded = NULL;
	AUTO_JSON json_t *here = machine_identify(NULL);
	AUTO_FREE char *text = trust_file_format(trust, here);
	const char *parts[] = { "cpu", "microcode", "kernel" };
	for (size_t i = 0; i < LENGTH(parts); i++) {
		AUTO_JSON json_t *other = machine_identify(NULL);
		assert_true(json_is_string(json_object_get(other, parts[i])));
		json_object_set_new(other, parts[i], json_string("another"));
		assert_succeeds(trust_file_parse(text, strlen(text), other, &loaded));
		assert_null(loaded);
	}
	AUTO_JSON json_t *simulated = machine_identify(&(struct simulation){ true });
	assert_succeeds(trust_file_parse(text, strlen(text), simulated, &loaded));
	assert_null(loaded);
	assert_succeeds(trust_file_parse(text, strlen(text), here, &loaded));
	assert_float_equal(trust_find(loaded, "branches")->overcount[BY_PAGE_FAULT], 2, 0);
	assert_float_equal(trust_find(loaded, "branches")->most_skid, 205, 0);
}

static void a_newer_audit_is_refused(void **state)
{
	struct trust *trust;
	assert_fails_with(trust_file_parse("{\"version\":2}", 13, json_null(), &trust), "newer");
}

RUN_TESTS(TEST(spellings_of_one_event_share_its_verdict),
	  TEST(a_count_is_corrected_only_beside_its_cause),
	  TEST(verdicts_stay_off_counts_that_they_do_not_describe),
	  TEST(noise_grows_with_the_count_from_a_floor),
	  TEST(an_audit_holds_for_its_own_machine_alone), TEST(a_newer_audit_is_refused))
