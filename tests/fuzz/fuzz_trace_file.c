// A saved trace, through to the profile that is learned from it.
#include "fuzz.h"
#include "guard/learn/learner.h"
#include "model/profile/file.h"

#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FD int fd = memfd_create("trace", MFD_CLOEXEC);
	PROMISE(write(fd, data, size) == (ssize_t)size);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	AUTO(profile_free) struct profile *profile = NULL, *again = NULL;
	if (error_discard(learner_replay(
		    path, &(struct learn_options){ .floor_ns = DEFAULT_FLOOR_NS }, &profile)))
		return 0;
	AUTO_FREE char *text = profile_format(profile, true);
	error_print(profile_parse(text, strlen(text), &again));
	PROMISE(again);
	return 0;
}
