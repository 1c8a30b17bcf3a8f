// Opens a store to read, whoever owns it and whether or not it is being written. Reading leaves
// nothing beside it that could keep its owner from writing.
#pragma once
#include "model/store/database.h"

// All reads see the store as it was at this call.
MUST_CHECK struct error *store_open_to_read(const char *path, struct store **out);
// Fails if a store that had to be read without a lock has been written since it was opened.
MUST_CHECK struct error *store_check_unchanged(const struct store *store);
