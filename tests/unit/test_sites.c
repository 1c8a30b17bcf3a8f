#include "binary/patch/sites.h"
#include "specimen.h"

static const char *fate_in(const char *path, const char *name)
{
	AUTO_SPECIMEN struct specimen module = specimen_open(path);
	AUTO_FREE uint8_t *refusals = sites_check_module(module.image, &module.functions);
	enum refusal refusal = refusals[specimen_function(&module, name) - module.functions.items];
	return refusal ? refusal_name(refusal) : "safe";
}

static const char *fate(const char *name)
{
	return fate_in(SPECIMEN, name);
}

static void ordinary_functions_are_safe(void **state)
{
	assert_string_equal(fate("plain"), "safe");
	assert_string_equal(fate("with_frame"), "safe");
	assert_string_equal(fate("recursive"), "safe");
	assert_string_equal(fate_in(FIXED_SPECIMEN, "plain"), "safe");
}

static void code_that_is_not_called_is_a_fragment(void **state)
{
	assert_string_equal(fate("cold_part"), "fragment");
	assert_string_equal(fate("signal_frame"), "fragment");
	assert_string_equal(fate_in(FIXED_SPECIMEN, "_start"), "fragment");
}

static void short_function_borrows_padding_but_not_its_neighbour(void **state)
{
	assert_string_equal(fate("padded"), "safe");
	assert_string_equal(fate("crowded"), "too-short");
}

static void loop_must_stay_clear_of_the_site(void **state)
{
	assert_string_equal(fate("loops_into_entry"), "jumped-into");
	assert_string_equal(fate("loops_to_entry"), "jumped-into");
	assert_string_equal(fate("loops_past_entry"), "safe");
}

static void landing_pad_must_stay_clear_of_the_site(void **state)
{
	assert_string_equal(fate("with_early_pad"), "jumped-into");
	assert_string_equal(fate("with_late_pad"), "safe");
}

static void case_of_a_jump_table_must_stay_clear_of_the_site(void **state)
{
	assert_string_equal(fate("with_early_case"), "jumped-into");
	assert_string_equal(fate("with_table_before"), "jumped-into");
	assert_string_equal(fate_in(FIXED_SPECIMEN, "named_by_table"), "jumped-into");
}

static void site_that_other_code_or_data_names_is_refused(void **state)
{
	assert_string_equal(fate("entered_by_neighbour"), "jumped-into");
	assert_string_equal(fate("address_taken"), "jumped-into");
	assert_string_equal(fate("pointed_into"), "jumped-into");
	assert_string_equal(fate("exported_within"), "jumped-into");
}

static void site_that_fixed_code_names_by_number_is_refused(void **state)
{
	assert_string_equal(fate_in(FIXED_SPECIMEN, "named_by_immediate"), "jumped-into");
	assert_string_equal(fate_in(FIXED_SPECIMEN, "named_by_displacement"), "jumped-into");
}

static void jumps_from_code_without_unwind_rules_count(void **state)
{
	assert_string_equal(fate("entered_from_long_gap"), "jumped-into");
	assert_string_equal(fate("entered_from_short_gap"), "jumped-into");
	assert_string_equal(fate("entered_from_end"), "jumped-into");
}

static void check_of_one_function_sees_its_own_ways_in(void **state)
{
	AUTO_SPECIMEN struct specimen module = specimen_open(SPECIMEN);
	const char *names[] = { "loops_into_entry", "with_early_pad" };
	struct arch_site site;
	for (size_t i = 0; i < LENGTH(names); i++)
		assert_int_equal(sites_check_function(module.image, &module.functions,
						      specimen_function(&module, names[i]), &site),
				 REFUSED_JUMPED_INTO);
}

RUN_TESTS(TEST(ordinary_functions_are_safe), TEST(code_that_is_not_called_is_a_fragment),
	  TEST(short_function_borrows_padding_but_not_its_neighbour),
	  TEST(loop_must_stay_clear_of_the_site), TEST(landing_pad_must_stay_clear_of_the_site),
	  TEST(case_of_a_jump_table_must_stay_clear_of_the_site),
	  TEST(site_that_other_code_or_data_names_is_refused),
	  TEST(site_that_fixed_code_names_by_number_is_refused),
	  TEST(jumps_from_code_without_unwind_rules_count),
	  TEST(check_of_one_function_sees_its_own_ways_in))
