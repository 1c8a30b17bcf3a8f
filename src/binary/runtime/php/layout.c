#include "binary/runtime/php/layout.h"

#include <errno.h>

enum { TABLE_BUCKETS = 16, TABLE_COUNT = 28 };	     // HashTable
enum { MODULE_VERSION = 88, MODULE_BUILD_ID = 160 }; // zend_module_entry
enum { OP_HANDLE_EXCEPTION = 149 };

// A thread-safe or debugging build has an id of its own, and so is refused.
static const struct php_layout layouts[] = {
	{ "API20210902,NTS", 488, 880, 888, 64, 60, 68, 72, 144, 152, 264 },  // 8.1
	{ "API20220829,NTS", 488, 880, 888, 56, 76, 80, 88, 152, 160, 264 },  // 8.2
	{ "API20240924,NTS", 488, 952, 960, 72, 92, 96, 104, 168, 176, 272 }, // 8.4
	{ "API20250925,NTS", 512, 976, 984, 72, 92, 96, 104, 168, 176, 272 }, // 8.5
};

static const struct php_layout *find_layout(const char *build_id)
{
	for (size_t i = 0; i < LENGTH(layouts); i++)
		if (strcmp(layouts[i].build_id, build_id) == 0)
			return &layouts[i];
	return NULL;
}

// "Core" is registered first. The engine has been set up by the time that there is a second.
static uint64_t find_core_module(const struct runtime *runtime)
{
	uint64_t registry = runtime_export(runtime, "module_registry");
	if (peek_u32(runtime->memory, registry + TABLE_COUNT) < 2)
		return 0;
	return peek_u64(runtime->memory, peek_u64(runtime->memory, registry + TABLE_BUCKETS));
}

struct error *php_engine_find(const struct runtime *runtime, struct php_engine *out)
{
	struct peeker *memory = runtime->memory;
	uint64_t core = find_core_module(runtime);
	const char *version = peek_c_string(memory, peek_u64(memory, core + MODULE_VERSION));
	const char *build_id = peek_c_string(memory, peek_u64(memory, core + MODULE_BUILD_ID));
	if (memory->has_failed)
		return error_os(EAGAIN, "PHP has not started");

	const struct php_layout *layout = find_layout(build_id);
	uint64_t globals = runtime_export(runtime, "executor_globals");
	if (!globals)
		return error_new("PHP %s is a thread-safe build, which perfguard cannot read",
				 file_cache_name(runtime->files, version));
	if (!layout ||
	    peek_u8(memory, globals + layout->exception_op + PHP_OP_CODE) != OP_HANDLE_EXCEPTION)
		return error_new("PHP %s (%s) is not a version that perfguard can read",
				 file_cache_name(runtime->files, version),
				 file_cache_name(runtime->files, build_id));
	*out = (struct php_engine){ layout, globals,
				    runtime_export(runtime, "zend_flf_functions") };
	return NULL;
}
