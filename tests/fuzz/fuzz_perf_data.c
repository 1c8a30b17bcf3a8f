// A perf.data file, through to each form of its report.
#include "base/file.h"
#include "counters/record/perf_data.h"
#include "fuzz.h"
#include "report/format.h"

#include <sys/mman.h>

static void check_sums(const struct recording *recording)
{
	uint64_t in_calls = 0, in_functions = 0;
	VEC_EACH(call, &recording->calls)
		in_calls += call->self.samples;
	VEC_EACH(function, &recording->functions) {
		in_functions += function->self.samples;
		PROMISE(function->self.samples <= function->total.samples);
		PROMISE(function->total.samples <= recording->all.samples);
	}
	PROMISE(in_calls == recording->all.samples && in_functions == recording->all.samples);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(fclose) FILE *in = fdopen(memfd_create("input", MFD_CLOEXEC), "r");
	PROMISE(in && pwrite(fileno(in), data, size, 0) == (ssize_t)size);
	CLEANUP(recording_vec_free) recording_vec recordings = { 0 };
	if (error_discard(perf_data_read(in, "input", NULL, &recordings)))
		return 0;
	PROMISE(recordings.count);
	VEC_EACH(recording, &recordings)
		check_sums(*recording);
	AUTO(fclose) FILE *nowhere = fopen("/dev/null", "we");
	struct report report = { .out = nowhere };
	const struct format *formats[] = { &text_format, &json_format, &folded_format,
					   &svg_format };
	for (size_t i = 0; i < LENGTH(formats); i++)
		formats[i]->print_recordings(&report, &recordings);
	return 0;
}
