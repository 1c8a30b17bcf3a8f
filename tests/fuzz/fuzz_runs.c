// A table, read as runs and as samples that were recorded elsewhere.
#include "base/file.h"
#include "counters/audit/recorded.h"
#include "fuzz.h"

static void audit(const uint8_t *data, size_t size, const struct recorded_request *request)
{
	AUTO(fclose) FILE *stream = fmemopen((void *)data, size, "r");
	AUTO(csv_free) struct csv *csv = NULL;
	AUTO_FINDINGS finding_vec findings = { 0 };
	if (!stream || error_discard(csv_open(stream, "table", &csv)
					     ?: recorded_audit(csv, request, &findings)))
		return;
	PROMISE(findings.count > 0);
	VEC_EACH(finding, &findings) {
		const struct measured_skid *skid = &finding->skids[PLAIN];
		PROMISE((finding_verdict(finding) == TRUST_UNAUDITED) == (request->period > 0));
		PROMISE(!(skid->missing_share < 0 || skid->missing_share > 1 ||
			  skid->overshoot.least < 0));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	audit(data, size,
	      &(struct recorded_request){ .truths = { &(struct true_count){ "ins", 1000 }, 1 } });
	audit(data, size, &(struct recorded_request){ .period = 1000 });
	return 0;
}
