#include "cli/kind.h"

#include "base/file.h"
#include "base/text.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

enum file_kind kind_of_file(const char *path)
{
	struct stat status;
	char start[256];
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    !file_read_into(start, sizeof(start), "%s", path))
		return KIND_OTHER;
	if (strcmp(start, "SQLite format 3") == 0)
		return KIND_STORE;
	if (text_starts_with(start, ELFMAG))
		return KIND_PROGRAM;
	if (text_starts_with(start, "PERFILE2"))
		return KIND_PERF_DATA;
	const char *format = strstr(start, "\"format\"") ?: "";
	if (strstr(format, "\"perfguard-profile\""))
		return KIND_PROFILE;
	return strstr(format, "\"perfguard temporal model\"") ? KIND_MODEL : KIND_OTHER;
}

const char *kind_name(enum file_kind kind)
{
	static const char *const names[] = {
		[KIND_OTHER] = "text file", [KIND_STORE] = "database",
		[KIND_PROGRAM] = "program", [KIND_PROFILE] = "profile",
		[KIND_MODEL] = "model",	    [KIND_PERF_DATA] = "perf.data file",
	};
	return names[kind];
}
