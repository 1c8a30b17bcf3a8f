// The part of an incident that the store keeps as JSON, because no query needs to look inside it.
#pragma once
#include "store/incident.h"

char *evidence_encode(const struct incident *incident); // The result is the caller's.
// False if the text is damaged. The incident is then left without stacks, but usable.
bool evidence_decode(const char *text, struct incident *incident);
