// An incident's evidence, as a store from anywhere may hold it.
#include "fuzz.h"
#include "model/store/evidence.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xasprintf("%.*s", (int)size, size ? (const char *)data : "");
	AUTO(incident_free) struct incident *incident = incident_new(), *again = incident_new();
	if (!evidence_decode(text, incident))
		PROMISE(incident->leaf == NO_FRAME && !incident->tree.frames.count);
	free(call_tree_totals(&incident->tree));
	for (int32_t at = incident->leaf; at != NO_FRAME;
	     at = incident->tree.frames.items[at].parent)
		free(call_tree_label(&incident->tree, at));
	if (incident->culprit != NO_FRAME)
		free(call_tree_label(&incident->tree, incident->culprit));
	AUTO_FREE char *encoded = evidence_encode(incident);
	PROMISE(evidence_decode(encoded, again));
	PROMISE(again->tree.frames.count == incident->tree.frames.count);
	AUTO(incident_free) struct incident *of_text = incident_new(), *skimmed = incident_new();
	if (evidence_skim(text, of_text))
		free(incident_culprit_label(of_text));
	if (!evidence_skim(encoded, skimmed)) {
		PROMISE(strchr(encoded, '\\'));
		return 0;
	}
	AUTO_FREE char *quick = incident_culprit_label(skimmed),
		       *slow = incident_culprit_label(again);
	PROMISE(strcmp(quick ?: "", slow ?: "") == 0 && skimmed->is_backlog == again->is_backlog);
	return 0;
}
