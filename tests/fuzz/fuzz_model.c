// A model's file, and the scoring of a window with one that is accepted.
#include "counters/detect/model_file.h"
#include "fuzz.h"

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(model_free) struct model *model = NULL;
	if (error_discard(model_parse((const char *)data, size, &model)))
		return 0;
	float counts[MOST_FEATURES];
	for (size_t i = 0; i < MOST_FEATURES; i++)
		counts[i] = (float)(i * i);
	PROMISE(isfinite(model_score(model, counts)));
	AUTO_JSON json_t *moves = model_moves(model, &model->origin, counts);
	PROMISE(json_array_size(moves) > 0);
	return 0;
}
