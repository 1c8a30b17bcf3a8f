// Learns a profile from a running program. First every function is traced. Then the guards take
// the tracing's place, and time each type.
#pragma once
#include "guard/learn/pacing.h"
#include "guard/link/listener.h"
#include "model/profile/profile.h"

struct learn_options {
	enum load_source source;
	const char *unit;
	int64_t floor_ns;
	int64_t trace_ns; // How much load to trace, or 0 to decide from what it shows.
	bool is_quiet;
	bool keeps_traces; // For learner_save_trace.
};

enum learner_state {
	LEARNER_WAITING, // For load, with the tracing in place.
	LEARNER_TRACING,
	LEARNER_TIMING, // The guards are on the board.
	LEARNER_DONE,	// It has seen enough, but times on for as long as it is stepped.
	// The last two come only of live traffic.
	LEARNER_STRANDED, // It has a profile, but the guards could not take the tracing's place.
	LEARNER_GAVE_UP,  // It has said why.
};

struct learner;
// Borrows its arguments. The listener is NULL after an attach, where agents ask for nothing.
struct learner *learner_new(struct shmem *shmem, const struct listener *listener,
			    const struct learn_options *options);
void learner_free(struct learner *learner);
DEFINE_AUTO(struct learner *, learner_free)

// Takes the image, and posts the plan that traces it.
void learner_add_module(struct learner *learner, struct image *image);
void learner_note_workers(struct learner *learner, bool are_all_traced);
// To be called whenever an agent asks for a plan, and by *wake_ns. It leaves the board's phase to
// the caller, which must bring that into line with the state.
enum learner_state learner_step(struct learner *learner, int64_t *wake_ns);
// Hands over the profile, from what has been seen so far. It can fail only before timing has
// begun, for want of units.
MUST_CHECK struct error *learner_finish(struct learner *learner, struct profile **out);

// `launcher` is as in a profile.
MUST_CHECK struct error *learner_save_trace(const struct learner *learner, const char *launcher,
					    const char *path);
// Learns from such a file. It has no timing phase, so the times are those of the traced units.
MUST_CHECK struct error *learner_replay(const char *path, const struct learn_options *options,
					struct profile **out);
