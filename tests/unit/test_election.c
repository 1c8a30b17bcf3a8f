#include "abi/rules.h"
#include "unit.h"

// Each letter is a guard. They are spread out, so that both words of a set are used.
static struct votes guards(const char *letters)
{
	struct votes votes = { 0 };
	for (; *letters; letters++)
		votes_add(&votes, (*letters - 'A') * 14);
	return votes;
}

static struct class_rule type(const char *voters, const char *needs, const char *vetoes,
			      uint64_t threshold_ticks)
{
	return (struct class_rule){ { guards(voters), guards(needs), guards(vetoes) },
				    threshold_ticks };
}

static unsigned elect(const struct rules *rules, unsigned loop, const char *letters)
{
	struct votes fired = guards(letters);
	return rules_elect(rules, loop, &fired);
}

// Kim et al., FSE 2016. X has the lowest threshold, so it can win by votes alone.
static void papers_example_elects_x(void **state)
{
	enum { X, Y, W, Z };
	const struct rules rules = { .loop_count = 1,
				     .type_count = 4,
				     .classes = {
					     [X] = type("ABDGEC", "", "", 10),
					     [Y] = type("ABEHIC", "", "", 20),
					     [W] = type("ABDEIC", "", "", 30),
					     [Z] = type("ABDCFJ", "", "", 40),
				     } };
	struct votes fired = guards("ABDGEC");
	assert_int_equal(rules_tally(&rules.classes[X], &fired), 6);
	assert_int_equal(rules_tally(&rules.classes[Y], &fired), 4);
	assert_int_equal(rules_tally(&rules.classes[W], &fired), 5);
	assert_int_equal(rules_tally(&rules.classes[Z], &fired), 4);
	assert_int_equal(rules_elect(&rules, 0, &fired), X);
}

static void tie_goes_to_the_highest_threshold(void **state)
{
	const struct rules rules = { .loop_count = 1,
				     .type_count = 3,
				     .classes = {
					     type("AB", "A", "", 10),
					     type("AC", "A", "", 30),
					     type("AD", "A", "", 20),
				     } };
	assert_int_equal(elect(&rules, 0, "A"), 1);
	assert_int_equal(elect(&rules, 0, "ABD"), 2);
}

static void type_loses_without_all_that_it_needs(void **state)
{
	const struct rules rules = { .loop_count = 1,
				     .type_count = 2,
				     .classes = {
					     type("ABCJ", "AJ", "", 10),
					     type("A", "A", "", 10),
				     } };
	assert_int_equal(elect(&rules, 0, "ABC"), 1);
	assert_int_equal(elect(&rules, 0, "AJ"), 0);
}

static void veto_outweighs_any_votes(void **state)
{
	const struct rules rules = { .loop_count = 1,
				     .type_count = 2,
				     .classes = {
					     type("ABC", "A", "J", 10),
					     type("A", "A", "", 10),
				     } };
	assert_int_equal(elect(&rules, 0, "ABC"), 0);
	assert_int_equal(elect(&rules, 0, "ABCJ"), 1);
}

static void unit_that_fits_no_type_of_its_loop_stays_untyped(void **state)
{
	const struct rules rules = { .loop_count = 2,
				     .type_count = 1,
				     .classes = {
					     type("A", "A", "", 30),
					     { .threshold_ticks = 20 },
					     { .threshold_ticks = 5, .loop = 1 },
				     } };
	assert_int_equal(elect(&rules, 0, "B"), 1);
	assert_int_equal(elect(&rules, 1, "A"), 2);
	assert_int_equal(rules_lowest_threshold(&rules), 5);
}

RUN_TESTS(TEST(papers_example_elects_x), TEST(tie_goes_to_the_highest_threshold),
	  TEST(type_loses_without_all_that_it_needs), TEST(veto_outweighs_any_votes),
	  TEST(unit_that_fits_no_type_of_its_loop_stays_untyped))
