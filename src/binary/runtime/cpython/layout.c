#include "binary/runtime/cpython/layout.h"

#include <assert.h>
#include <errno.h>

enum { OLDEST = 11, FIRST_TO_PUBLISH = 13, NEWEST = 15, FREE_THREADED_WORD = 2 };

static void read_offsets(struct cpython *python, struct peeker *memory)
{
	assert(python->minor >= OLDEST && python->minor <= NEWEST);
#define X(field, ...)                                                              \
	python->field = (const uint16_t[]){ __VA_ARGS__ }[python->minor - OLDEST]; \
	if (python->minor >= FIRST_TO_PUBLISH)                                     \
		python->field = peek_u64(memory, python->runtime + 8 * python->field);
	CPYTHON_FIELDS(X)
#undef X
}

static struct error *check_version(const struct runtime *runtime, uint32_t version)
{
	enum { FINAL_RELEASE = 0xf };
	unsigned minor = version >> 16 & 0xff;
	if (!version)
		return error_new("perfguard cannot read a Python older than 3.%d", OLDEST);
	// The layout may change until the release.
	if (version >> 24 != 3 || minor < OLDEST || minor > NEWEST ||
	    (version >> 4 & 0xf) != FINAL_RELEASE)
		return error_new("perfguard cannot read this release of Python %u.%u",
				 version >> 24, minor);
	if (runtime_export(runtime, "_Py_RefTotal") ||
	    runtime_export(runtime, "_Py_NegativeRefcount"))
		return error_new("perfguard cannot read a debug build of Python");
	return NULL;
}

struct error *cpython_open(struct runtime *runtime)
{
	struct peeker *memory = runtime->memory;
	uint64_t version_at = runtime_export(runtime, "Py_Version");
	uint32_t version = peek_u32(memory, version_at);
	if (version_at && memory->has_failed)
		return error_os(EAGAIN, "cannot read Python's version");
	struct error *err = check_version(runtime, version);
	if (err)
		return err;
	struct cpython *python = runtime->state = xcalloc(1, sizeof(*python));
	*python = (struct cpython){
		.minor = version >> 16 & 0xff,
		.runtime = runtime_export(runtime, "_PyRuntime"),
		.evaluator = runtime_export(runtime, "_PyEval_EvalFrameDefault"),
		.type_type = runtime_export(runtime, "PyType_Type"),
		.code_type = runtime_export(runtime, "PyCode_Type"),
		.string_type = runtime_export(runtime, "PyUnicode_Type"),
		.function_type = runtime_export(runtime, "PyCFunction_Type"),
		.method_type = runtime_export(runtime, "PyCMethod_Type"),
		.descriptor_type = runtime_export(runtime, "PyMethodDescr_Type"),
	};
	if (python->minor >= FIRST_TO_PUBLISH) {
		if (strcmp(peek_text(memory, python->runtime, 8), "xdebugpy") != 0)
			return error_os(EAGAIN, "Python has not started");
		if (peek_u64(memory, python->runtime + 8 * FREE_THREADED_WORD))
			return error_new("perfguard cannot read a free-threaded build of Python");
	}
	read_offsets(python, memory);
	return memory->has_failed ? error_os(EAGAIN, "cannot read Python's layout") : NULL;
}
