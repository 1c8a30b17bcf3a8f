// From the bytes that a client sent to as much of them as the level allows.
#pragma once
#include "abi/request.h"
#include "model/incident.h"

// Hashes of the request's shape, and of what it shares with its near kin. 0 if it was not
// understood.
struct request_kind {
	uint64_t own, family;
};

// `whole_size` counts the bytes that were not kept too. The result always has a verb, which is in
// brackets if it only says why there is none. `kind` may be NULL.
struct request request_parse(const uint8_t *bytes, size_t size, size_t whole_size,
			     enum request_level level, struct request_kind *kind);
