#include "model/recording.h"

const char *skid_name(enum skid skid)
{
#define X(id, name) name,
	static const char *const names[] = { SKIDS(X) };
#undef X
	return names[skid];
}

struct recording *recording_new(void)
{
	struct recording *recording = xcalloc(1, sizeof(*recording));
	recording->time_ns = recording->elapsed_ns = -1;
	return recording;
}

void recording_free(struct recording *recording)
{
	free(recording->command);
	free(recording->event);
	call_tree_free(&recording->names);
	vec_free(&recording->functions);
	vec_free(&recording->calls);
	vec_free(&recording->instructions);
	free(recording);
}

void recording_vec_free(recording_vec *recordings)
{
	VEC_EACH(recording, recordings)
		recording_free(*recording);
	vec_free(recordings);
}
