#include "binary/maps.h"
#include "unit.h"

#define PARSE(line) maps_parse((char[]){ line })

static void line_gives_every_field_and_a_path_with_spaces(void **state)
{
	struct maps_entry entry =
		PARSE("7f0a1000-7f0af000 r-xp 0002b000 fe:1a 1234   /my dir/a.so");
	assert_int_equal(entry.start, 0x7f0a1000);
	assert_int_equal(entry.end, 0x7f0af000);
	assert_int_equal(entry.offset, 0x2b000);
	assert_int_equal(entry.device, 0xfe0000001a);
	assert_int_equal(entry.inode, 1234);
	assert_true(entry.is_code && entry.is_file_code);
	assert_string_equal(entry.path, "/my dir/a.so");
}

static void only_private_read_only_code_of_a_file_is_file_code(void **state)
{
	assert_false(PARSE("1000-2000 rwxp 00000000 08:01 5 /a").is_file_code);
	assert_false(PARSE("1000-2000 r-xs 00000000 08:01 5 /a").is_file_code);
	assert_false(PARSE("1000-2000 r-xp 00000000 00:00 0 [vdso]").is_file_code);
	assert_false(
		PARSE("1000-2000 r-xp 00000000 00:0f 5 /anon_hugepage (deleted)").is_file_code);
	assert_false(PARSE("1000-2000 r-xp 00000000 00:05 5 /dev/zero").is_file_code);
	assert_false(PARSE("1000-2000 r--p 00000000 08:01 5 /a").is_code);
}

static void line_that_ends_early_has_an_empty_path(void **state)
{
	assert_string_equal(PARSE("1000-2000 r-xp 00000000 00:00 0 ").path, "");
	assert_string_equal(PARSE("1000-2000 r").path, "");
	assert_string_equal(PARSE("").path, "");
}

static void own_code_is_found_in_own_maps(void **state)
{
	AUTO_MAPS maps_vec maps = maps_read(getpid());
	const struct maps_entry *entry = maps_find(&maps, (uintptr_t)maps_read);
	assert_true(entry && entry->is_file_code && strstr(entry->path, "test_maps"));
	assert_null(maps_find(&maps, 0));
}

RUN_TESTS(TEST(line_gives_every_field_and_a_path_with_spaces),
	  TEST(only_private_read_only_code_of_a_file_is_file_code),
	  TEST(line_that_ends_early_has_an_empty_path), TEST(own_code_is_found_in_own_maps))
