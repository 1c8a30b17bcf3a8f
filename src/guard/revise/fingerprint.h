// Describes every function of one module as a landmark.
#pragma once
#include "binary/elf/functions.h"
#include "model/profile/landmark.h"

// The keys bear the module's number. Rivals and frame sizes are left at 0.
landmark_vec fingerprint_functions(const struct image *image, const function_vec *functions,
				   uint32_t module);
// Fills in the frame sizes of one function's calls, from its unwind rules.
void fingerprint_frame_sizes(const struct image *image, struct landmark *landmark);
