// An incident as the watchdog hands it over: without names, a culprit or peers. Those take time
// that the watchdog cannot spare.
#pragma once
#include "guard/inspect/samples.h"
#include "model/profile/profile.h"

struct raw_incident {
	uint64_t serial;	   // The same for every version of one incident.
	struct incident *incident; // NULL takes the incident back.
	file_vec files;		   // One for each module of its tree.
	uint32_t class;		   // As in profile_class_count.
	bool is_update;		   // An earlier version has been sent.
	bool is_unasked;	   // Its time went on no client's request.
	bool is_final;
};

void raw_incident_free(struct raw_incident *raw);
// Names the frames and chooses the culprit.
void raw_incident_resolve(struct raw_incident *raw, const struct profile *profile);
// Whether the function is one of the loop's homes.
bool raw_frame_is_home(const struct profile *profile, const struct profile_loop *loop,
		       const struct mapped_file *file, uint64_t function);
