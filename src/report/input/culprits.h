// When two culprits are the same function. Addresses are link-time ones, so layouts do not matter.
#pragma once
#include "model/incident.h"

// What a culprit has in common with the same function in other stores: FILE!name, without the
// version of a library and the suffixes of a compiler; or BUILD_ID!0xOFFSET if it has no name. It
// is the caller's. NULL if there is no culprit, or nothing to know it by.
char *culprit_key(const struct incident *incident);

struct culprit_hashes {
	uint64_t build;	 // Of its file's build ID.
	uint64_t place;	 // Equal only for the very same code.
	uint64_t key;	 // Of culprit_key, or 0 if it has no name.
	uint64_t symbol; // Of its build and full name. Overloads have one of these and two places.
};

// There must be a culprit. Code without a build ID is known only within its process, which
// `process` stands for.
struct culprit_hashes culprit_hashes(const struct incident *incident, uint64_t process);
uint64_t culprit_place(const struct incident *incident, uint64_t process); // Just that, quickly.
