// Trace records, as a program may scribble them, through to the profile that is learned from them.
// Random records are nearly all ignored, so the input is a denser code, which seeds.py writes too.
#include "fuzz.h"
#include "guard/learn/analysis.h"
#include "model/profile/file.h"

enum { THREADS = 2, BIAS = 0x10000000 };

enum step_kind {
	STEP_CALL,    // what: a function. a: its caller. b: its depth.
	STEP_EVENT,   // what: a libc_call. a and b: as for a call.
	STEP_OUTCOME, // what: trace_outcome bits. a: a descriptor. b: the logarithm of the ticks.
	STEP_PART,    // what: a tag, from TAG_OPEN on. a: its extra.
	STEP_THREAD,  // what: the thread that the next steps belong to.
	STEP_RAW,     // A whole record follows.
	STEP_KINDS,
};

struct step {
	uint8_t kind, what, a, b;
};

static struct trace_record record_of(struct step step, const struct catalog *catalog)
{
	uint32_t functions = catalog->function_count, sp = -64U * (step.b + 1);
	uint64_t returns_to =
		BIAS + catalog_start(catalog, step.a % functions).address + 1 + step.a / functions;
	switch (step.kind % STEP_KINDS) {
	case STEP_CALL:
		return (struct trace_record){ returns_to, sp, step.what };
	case STEP_EVENT:
		return (struct trace_record){ returns_to, sp, TAG_EVENT + step.what };
	case STEP_OUTCOME:
		return (struct trace_record){ UINT64_C(1) << step.b % 64,
					      step.what | step.a << OUTCOME_FD_SHIFT, TAG_OUTCOME };
	default:
		return (struct trace_record){ BIAS, step.a, TAG_OPEN + step.what };
	}
}

static void feed(struct traces *traces, const uint8_t *data, const uint8_t *end)
{
	struct trace_reader *readers[THREADS];
	for (size_t i = 0; i < THREADS; i++)
		readers[i] = trace_reader_new(traces, 1, (pid_t)i + 1);
	for (size_t thread = 0; (size_t)(end - data) >= sizeof(struct step);) {
		struct step step = { data[0], data[1], data[2], data[3] };
		data += sizeof(step);
		struct trace_record record = record_of(step, traces->catalog);
		if (step.kind % STEP_KINDS == STEP_RAW && (size_t)(end - data) >= sizeof(record)) {
			memcpy(&record, data, sizeof(record));
			data += sizeof(record);
		}
		if (step.kind % STEP_KINDS == STEP_THREAD)
			thread = step.what % THREADS;
		else
			trace_reader_feed(readers[thread], &record, 1);
	}
	for (size_t i = 0; i < THREADS; i++)
		trace_reader_free(readers[i]);
}

static void analyse(const struct traces *traces, const char *unit)
{
	uint64_t unit_count;
	AUTO(profile_free)
	struct profile *again = NULL,
		       *profile = analysis_run(
			       traces, &(struct analysis_options){ unit, DEFAULT_FLOOR_NS, 3 },
			       &unit_count);
	if (!profile)
		return;
	profile->launcher = xstrdup("specimen");
	AUTO_FREE char *text = profile_format(profile, true);
	struct error *err = profile_parse(text, strlen(text), &again);
	error_print(err);
	PROMISE(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct catalog catalog;
	if (!catalog.modules.count) {
		struct image *image = NULL;
		PROMISE(!image_open(SPECIMEN, &image));
		free(catalog_add(&catalog, image));
	}
	CLEANUP(traces_free) struct traces traces;
	traces_init(&traces, &catalog);
	feed(&traces, data, data + size);
	analyse(&traces, NULL);
	analyse(&traces, "with_frame");
	return 0;
}
