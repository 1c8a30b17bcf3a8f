// Saved output of perf stat, and the diagnosis of each block that is accepted.
#include "base/file.h"
#include "counters/explain/print.h"
#include "counters/explain/saved.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(fclose)
	FILE *file = fmemopen((void *)data, size, "r"), *nowhere = fopen("/dev/null", "we");
	AUTO_LINES struct lines lines = { file, "input" };
	struct count_block block = count_block_new();
	while (file && !error_discard(saved_next_block(&lines, &block)) && block.counts.count) {
		VEC_EACH(count, &block.counts)
			PROMISE(!(count->value < 0));
		explain_print_text(&block, nowhere);
		AUTO_JSON json_t *line = explain_json(&block);
		PROMISE(json_object_size(json_object_get(line, "events")) > 0);
	}
	count_block_clear(&block);
	return 0;
}
