// Samples in any of their forms. A model that is trained on them must be one that can be loaded.
#include "base/file.h"
#include "counters/detect/input.h"
#include "counters/detect/model_file.h"
#include "counters/detect/train.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(fclose) FILE *file = fmemopen((void *)data, size, "r");
	AUTO_DATASET struct dataset samples = { 0 };
	if (!file || error_discard(input_read_stream(file, "input", &samples)))
		return 0;
	VEC_EACH(series, &samples.series)
		PROMISE(series->counts.count == series->times_s.count * dataset_width(&samples));
	AUTO_FREE bool *is_chosen = xcalloc(samples.runs.count, sizeof(bool));
	memset(is_chosen, true, samples.runs.count);
	struct training_settings settings = DEFAULT_TRAINING;
	settings.window = 1;
	AUTO(model_free) struct model *model = NULL, *again = NULL;
	struct training_report report;
	if (error_discard(train_model(&samples, is_chosen, &settings, &model, &report)))
		return 0;
	AUTO_FREE char *text = model_format(model);
	PROMISE(!model_parse(text, strlen(text), &again));
	return 0;
}
