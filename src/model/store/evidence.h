// The part of an incident that the store keeps as JSON, because no query needs to look inside it.
#pragma once
#include "model/incident.h"

char *evidence_encode(const struct incident *incident); // The result is the caller's.
// False if the text is damaged. The incident is then left without stacks, but usable.
bool evidence_decode(const char *text, struct incident *incident);
// Decodes only is_backlog and the culprit, with its callers up to the first that has a name, at a
// small part of the cost. False if the text is not laid out as evidence_encode does it, or one of
// those names has an escape; the incident is then unchanged.
bool evidence_skim(const char *text, struct incident *incident);
