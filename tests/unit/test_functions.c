#include "base/file.h"
#include "specimen.h"

static void function_spans_its_unwind_rules_and_no_padding(void **state)
{
	AUTO_SPECIMEN struct specimen module = specimen_open(SPECIMEN);
	const struct function *plain = specimen_function(&module, "plain");
	assert_int_equal(plain->size, 2 + 5 + 1); // xor, add, ret
	assert_ptr_equal(functions_find(&module.functions, plain->start + 7), plain);
	assert_null(functions_find(&module.functions, plain->start + 8));
	assert_null(functions_find(&module.functions, plain->start - 1));
}

static void only_code_that_starts_as_called_is_an_entry(void **state)
{
	AUTO_SPECIMEN struct specimen module = specimen_open(SPECIMEN);
	assert_true(specimen_function(&module, "plain")->is_entry);
	assert_true(specimen_function(&module, "with_frame")->is_entry);
	assert_false(specimen_function(&module, "cold_part")->is_entry);
	assert_false(specimen_function(&module, "signal_frame")->is_entry);
}

static void landing_pads_come_from_the_table_of_handlers(void **state)
{
	AUTO_SPECIMEN struct specimen module = specimen_open(SPECIMEN);
	const struct function *function = specimen_function(&module, "with_late_pad");
	AUTO_VEC u64_vec pads = { 0 };
	functions_add_landing_pads(module.image, specimen_function(&module, "plain"), &pads);
	functions_add_landing_pads(module.image, function, &pads);
	require(pads.count == 1);
	assert_int_equal(pads.items[0], function->start + 7);
}

static void file_that_is_no_x86_64_elf_is_refused(void **state)
{
	AUTO_FREE char *bytes = NULL;
	size_t size;
	struct image *image;
	assert_succeeds(file_read(SPECIMEN, 1 << 20, &bytes, &size));
	assert_fails_with(image_from_memory("cut", bytes, sizeof(Elf64_Ehdr), &image), "damaged");
	((Elf64_Ehdr *)bytes)->e_machine = EM_AARCH64;
	assert_fails_with(image_from_memory("arm", bytes, size, &image), "not built for x86-64");
	bytes[0] = '#';
	assert_fails_with(image_from_memory("script", bytes, size, &image), "not an ELF file");
}

RUN_TESTS(TEST(function_spans_its_unwind_rules_and_no_padding),
	  TEST(only_code_that_starts_as_called_is_an_entry),
	  TEST(landing_pads_come_from_the_table_of_handlers),
	  TEST(file_that_is_no_x86_64_elf_is_refused))
