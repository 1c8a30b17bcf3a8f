// An incident in words, as the notice and the report both put it. Results are the caller's.
#pragma once
#include "model/incident.h"

// "40 evalCommand in 200 ms, 3 getCommand in 12 ms": at most this many types of a backlog.
char *words_queued(const struct incident *incident, size_t most);
char *words_request(const struct request *request); // Shortened; or NULL if it is not known.
// "DEL took 275 ms (delCommand: usually 4 us, limit 10 ms)"
char *words_overrun(const struct incident *incident);
// "on CPU in dictRelease", or "on CPU in validate_name (shop.py:9), in re.Pattern.match"
char *words_cause(const struct incident *incident);
// The same, and then ", held up by thread 812 (compactor)" if there is a holder; or
// the back end of a request that spanned turns.
char *words_cause_and_holder(const struct incident *incident);
// "thread 812 (compactor)" or "process 907 (postgres)"; NULL if there is none, as are the next two.
char *words_holder(const struct incident *incident);
char *words_children(const struct incident *incident); // "git (907), sh (906)"
char *words_files(const struct incident *incident);
// Its strings, in quotes. NULL if the frame has since been given a name.
char *words_hint(const struct incident *incident, const struct hint *hint);
// The cause, for a group of incidents. It names the culprit only if that is to blame.
char *words_heading(const struct incident *incident);
uint64_t words_problem(const struct incident *incident); // A hash of its type and its heading.
// Its brief name, or FILE!0xOFFSET.
char *words_frame(const struct call_tree *tree, int32_t frame);
// "dictRelease < freeSetObject < dbSyncDelete": at most this many frames, outwards from one.
char *words_stack(const struct call_tree *tree, int32_t from, unsigned most,
		  char *(*label_of)(const struct call_tree *tree, int32_t frame));
// The culprit; or, as an offset tells a reader little, its nearest caller that has a name.
int32_t words_named_culprit(const struct incident *incident);
