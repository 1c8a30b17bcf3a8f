// Chooses, from an incident's call tree, its most typical stack and the frame to blame.
#pragma once
#include "binary/unwind/space.h"
#include "model/incident.h"

// What is known of a frame from outside the incident.
struct frame_facts {
	bool is_system;	      // The system's C or C++ library, or the allocator.
	bool is_waiting_code; // Training saw it do nothing but wait or fetch input for its callers.
	bool is_library;      // Not the executable.
	bool is_home;	      // A loop's own function: no unit's work lies above it.
	bool is_new;	      // It could have been traced, but no unit of this type ever called it.
	enum code_origin origin;
};

// Sets the incident's leaf, culprit and new_path. There is one fact for each frame.
void culprit_choose(struct incident *incident, const struct frame_facts *facts);
