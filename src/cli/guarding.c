#include "cli/guarding.h"

#include "base/notice.h"
#include "cli/option.h"
#include "guard/learn/cache.h"
#include "guard/learn/timing.h"
#include "model/profile/file.h"

enum { OPTION_RELEARN = 256, OPTION_CEILING, OPTION_NO_PEERS, OPTION_STORE_CAP };

#define MIB (INT64_C(1) << 20)
#define LARGEST_STORE_CAP_BYTES (INT64_C(1) << 44)

static const struct argp_option options[] = {
	{ "profile", 'p', "PROFILE", 0,
	  "The profile that 'perfguard learn' wrote (default: learn one, and save it in ~/.cache/perfguard for next time)" },
	{ "relearn", OPTION_RELEARN, 0, 0, "Learn afresh, even if a profile was saved last time" },
	{ "ceiling", OPTION_CEILING, "DURATION", 0,
	  "Allow no threshold above this (a bare number is milliseconds)" },
	STORE_OPTION("the incidents"),
	{ "no-peers", OPTION_NO_PEERS, 0, 0, "Record no network addresses" },
	{ "store-cap", OPTION_STORE_CAP, "SIZE", 0,
	  "Past this size, the oldest incidents make way (default: 256M; a bare number is MiB)" },
	QUIET_OPTION,
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct guarding *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->outlets;
		chosen->supervisor.store_path = DEFAULT_STORE;
		chosen->supervisor.store_cap = DEFAULT_SIZE_CAP_MIB * MIB;
		chosen->supervisor.names_peers = true;
		return 0;
	case 'p':
		chosen->profile_path = value;
		return 0;
	case 'o':
		chosen->supervisor.store_path = option_output_file(state, value);
		return 0;
	case 'q':
		chosen->supervisor.is_quiet = true;
		return 0;
	case OPTION_RELEARN:
		chosen->relearns = true;
		return 0;
	case OPTION_CEILING:
		chosen->supervisor.ceiling_ns =
			option_duration_ns(state, "--ceiling", value, NS_PER_MS);
		return 0;
	case OPTION_NO_PEERS:
		chosen->supervisor.names_peers = false;
		return 0;
	case OPTION_STORE_CAP:
		chosen->supervisor.store_cap = option_size_bytes(state, "--store-cap", value, MIB,
								 LARGEST_STORE_CAP_BYTES);
		return 0;
	case ARGP_KEY_END:
		if (chosen->relearns && chosen->profile_path)
			argp_error(state, "give either -p or --relearn, not both");
		chosen->supervisor.sinks =
			outlets_list_sinks(&chosen->outlets, chosen->supervisor.is_quiet);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = { options, parse_option, .children = outlet_children };
const struct argp_child guarding_children[] = { { &parser }, { 0 } };

void guarding_free(struct guarding *guarding)
{
	profile_free(guarding->supervisor.profile);
	free(guarding->supervisor.cache_path);
	vec_free(&guarding->supervisor.sinks);
}

struct error *guarding_load(struct guarding *guarding)
{
	struct supervisor_options *supervisor = &guarding->supervisor;
	struct error *err = profile_load(guarding->profile_path, &supervisor->profile);
	if (!err)
		timing_apply_ceiling(supervisor->profile, supervisor->ceiling_ns);
	return err;
}

void guarding_recall(struct guarding *guarding, const struct image *image, char *const *arguments)
{
	struct supervisor_options *supervisor = &guarding->supervisor;
	supervisor->cache_path = cache_path(supervisor->executable, image, arguments);
	if (!supervisor->cache_path)
		notice("the profile will not be saved, since neither "
		       "XDG_CACHE_HOME nor HOME is set");
	else if (!guarding->relearns)
		supervisor->profile = cache_load(supervisor->cache_path, supervisor->attached);
	if (!supervisor->profile)
		return;
	timing_apply_ceiling(supervisor->profile, supervisor->ceiling_ns);
	if (!supervisor->is_quiet)
		notice("guarding, with the profile that was saved as %s; --relearn replaces it",
		       supervisor->cache_path);
}
