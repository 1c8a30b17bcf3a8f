// Finds the incidents that only waited for another: their holder was in that one at the time.
#pragma once
#include "base/map.h"
#include "model/store/reader.h"

// Maps the id of each waiter to the id of its holder's incident.
MUST_CHECK struct error *waiters_find(const struct store *store, struct map *holder_of_waiter);
