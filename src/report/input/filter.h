// Which incidents a report is about.
#pragma once
#include "model/incident.h"

// A zeroed one admits everything.
struct filter {
	bool has_since, has_until;
	int64_t since_ns, until_ns; // Since 1970. Both belong to the window.
	unsigned causes;	    // A bit for each.
	// Names, or patterns as the shell has them. Any one of a list may fit.
	text_vec types, culprits, hosts;
	int64_t id;
};

bool filter_is_set(const struct filter *filter);
bool filter_needs_incidents(const struct filter *filter); // It asks for more than a time.

bool filter_admits_span(const struct filter *filter, int64_t start_ns, int64_t end_ns);
// Looks at no evidence, so a refusal here saves decoding it.
bool filter_may_admit(const struct filter *filter, const struct incident *incident,
		      const char *host);
// The rest of the test. EVIDENCE_CULPRIT is enough, and its frames should have been named.
bool filter_admits_evidence(const struct filter *filter, const struct incident *incident);

// As --type spells it: the type's name, "backlog" or "untyped". Borrowed.
const char *filter_type_of(const struct incident *incident);
