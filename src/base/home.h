// The folder that holds our executable, and with it the agent and sim/. It looks the same in the
// build tree as once installed, where bin/perfguard is only a link into it.
#pragma once
#include "base/error.h"

// The full path, with no slash at its end. It is the caller's.
MUST_CHECK struct error *home_find(char **folder);
// Where this user's profiles and audits are saved, or NULL if there is no such place. The caller's.
char *home_cache_folder(void);
