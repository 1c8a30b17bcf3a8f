// Which of the files that perfguard deals in a file is, by its first bytes.
#pragma once

enum file_kind { KIND_OTHER, KIND_STORE, KIND_PROGRAM, KIND_PROFILE, KIND_MODEL, KIND_PERF_DATA };

// Only a regular file is looked into, since a pipe can be read only once.
enum file_kind kind_of_file(const char *path);
const char *kind_name(enum file_kind kind); // For messages.
