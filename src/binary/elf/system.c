#include "binary/elf/system.h"

#include "base/text.h"
#include "binary/elf/symtab.h"

#include <fnmatch.h>

static bool matches_any(const char *name, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, name, 0) == 0)
			return true;
	return false;
}

bool system_is_libc(const char *path)
{
	static const char *const patterns[] = { "libc.so.*", "ld-linux*",
						// Before glibc 2.34.
						"libc-2.*", "ld-2.*", "libpthread-2.*", NULL };
	return matches_any(text_base_name(path), patterns);
}

bool system_is_openssl(const char *path)
{
	return fnmatch("libssl.so.*", text_base_name(path), 0) == 0;
}

bool system_has_module(const char *path)
{
	static const char *const patterns[] = {
		"libm.so*",	 "libm-2.*",	   "libdl-2.*",	   "librt-2.*",
		"libmvec.so*",	 "libpthread.so*", "libdl.so*",	   "librt.so*",
		"libgcc_s*",	 "libstdc++.so*",  "libc++.so*",   "libc++abi.so*",
		"libunwind.so*", "libatomic.so*",  "libjemalloc*", "libtcmalloc*",
		"libmimalloc*",	 "linux-vdso*",	   AGENT_FILE,	   NULL,
	};
	return system_is_libc(path) || matches_any(text_base_name(path), patterns);
}

bool system_has_function(const char *name)
{
	static const char *const patterns[] = {
		"malloc",	    "calloc",	"realloc",    "free",	      "operator new*",
		"operator delete*", "je_*",	"tc_malloc*", "tc_free*",     "tcmalloc::*",
		"mi_malloc*",	    "mi_free*", "std::*",     "__gnu_cxx::*", NULL,
	};
	return matches_any(name, patterns);
}

bool system_is_interpreter(const struct image *image)
{
	static const char *const entries[] = { "PyEval_EvalCode", "ruby_run_node", "perl_run",
					       "zend_execute", "JNI_CreateJavaVM" };
	for (size_t i = 0; i < LENGTH(entries); i++)
		if (symtab_export(image, entries[i]))
			return true;
	return false;
}

static const char *const script_entries[] = {
	"Py_BytesMain", "ruby_run_node", "perl_run",
	"zend_execute", "JLI_Launch",	 "_ZN4node5StartEiPPc"
};

bool system_runs_scripts(const struct image *image)
{
	for (size_t i = 0; i < LENGTH(script_entries); i++)
		if (image_imports(image, script_entries[i]) ||
		    symtab_export(image, script_entries[i]))
			return true;
	return false;
}

// A launcher has next to no code of its own. A program that has Perl built in looks like perl.
bool system_only_runs_scripts(const struct image *image)
{
	enum { LARGEST_LAUNCHER = 256 << 10 };
	if (image->size <= LARGEST_LAUNCHER)
		return system_runs_scripts(image);
	for (size_t i = 0; i < LENGTH(script_entries); i++)
		if (strcmp(script_entries[i], "perl_run") != 0 &&
		    symtab_export(image, script_entries[i]))
			return true;
	return false;
}

bool system_is_script(const char *path)
{
	static const char *const patterns[] = { "*.py", "*.js",	 "*.[cm]js", "*.rb", "*.ru",
						"*.pl", "*.php", "*.jar",    NULL };
	return matches_any(path, patterns);
}

bool system_loads_code(const char *name)
{
	static const char *const patterns[] = { "*Loader*.loadClass",
						"java.lang.Class.forName",
						"*.<clinit>",
						"java.lang.invoke.MethodHandleNatives.link*",
						"Module.require",
						"compileForInternalLoader",
						NULL };
	return matches_any(name, patterns);
}

uint64_t system_runtime_end(const struct image *image)
{
	static const char *const ends[] = { "Py_FinalizeEx", "ruby_cleanup",
					    "php_module_shutdown" };
	uint64_t start = 0;
	for (size_t i = 0; i < LENGTH(ends) && !start; i++)
		start = image_export(image, ends[i]);
	return start;
}
