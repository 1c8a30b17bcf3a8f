// The tables of a store. docs/formats.md describes them.
#pragma once
#include "model/store/database.h"

// Within a transaction, adds what a store of this version lacks. No version changes a table of an
// earlier one, so a writer that is already running carries on.
bool schema_upgrade(struct store *store, int64_t version);
