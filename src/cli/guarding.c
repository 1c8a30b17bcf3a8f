#include "cli/guarding.h"

#include "base/notice.h"
#include "cli/command.h"
#include "cli/outlets.h"
#include "learn/cache.h"
#include "learn/ceiling.h"
#include "profile/file.h"

enum {
	OPTION_RELEARN = 512,
	OPTION_CEILING,
	OPTION_NO_PEERS,
	OPTION_STORE_CAP,
};

static const struct argp_option options[] = {
	{ "profile", 'p', "PROFILE", 0,
	  "The profile that 'perfguard learn' wrote (default: learn one, and save it for next time)" },
	{ "relearn", OPTION_RELEARN, 0, 0, "Learn afresh, even if a profile was saved last time" },
	{ "ceiling", OPTION_CEILING, "MS", 0, "Lower every threshold that is above this" },
	{ "output", 'o', "STORE", 0, "Add incidents to this file (default: " DEFAULT_STORE ")" },
	{ "no-peers", OPTION_NO_PEERS, 0, 0, "Record no network addresses" },
	{ "store-cap", OPTION_STORE_CAP, "MIB", 0,
	  "Past this size, the oldest incidents make way (default: 256)" },
	{ "quiet", 'q', 0, 0, "Announce neither incidents nor progress" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct guarding *chosen = state->input;
	char *end;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->supervisor.outlets;
		chosen->supervisor.store_path = DEFAULT_STORE;
		chosen->supervisor.store_cap = (int64_t)DEFAULT_SIZE_CAP_MIB << 20;
		chosen->supervisor.names_peers = true;
		return 0;
	case 'p':
		chosen->profile_path = value;
		return 0;
	case 'o':
		chosen->supervisor.store_path = value;
		return 0;
	case 'q':
		chosen->supervisor.is_quiet = true;
		return 0;
	case OPTION_RELEARN:
		chosen->relearns = true;
		return 0;
	case OPTION_CEILING:
		chosen->supervisor.ceiling_ns =
			command_parse_time(state, "--ceiling", value, NS_PER_MS);
		return 0;
	case OPTION_NO_PEERS:
		chosen->supervisor.names_peers = false;
		return 0;
	case OPTION_STORE_CAP: {
		long mib = strtol(value, &end, 10);
		if (*end || mib < 1 || mib > 1 << 24)
			argp_error(state, "--store-cap takes a whole number of MiB, such as 64");
		chosen->supervisor.store_cap = mib << 20;
		return 0;
	}
	case ARGP_KEY_END:
		if (chosen->relearns && chosen->profile_path)
			argp_error(state, "give either -p or --relearn, not both");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = { options, parse_option, .children = outlet_children };
const struct argp_child guarding_children[] = { { &parser }, { 0 } };

void guarding_free(struct guarding *guarding)
{
	profile_free(guarding->profile);
	free(guarding->cache_path);
}

struct error *guarding_load(struct guarding *guarding)
{
	struct error *err = profile_load(guarding->profile_path, &guarding->profile);
	if (!err)
		ceiling_apply(guarding->profile, guarding->supervisor.ceiling_ns);
	return err;
}

void guarding_recall(struct guarding *guarding, const char *program, const struct image *image,
		     char *const *arguments)
{
	struct supervisor_options *supervisor = &guarding->supervisor;
	supervisor->cache_path = guarding->cache_path = cache_path(program, image, arguments);
	if (!guarding->cache_path)
		notice("the profile will not be saved, since neither XDG_CACHE_HOME nor HOME is set");
	else if (!guarding->relearns)
		guarding->profile = cache_load(guarding->cache_path, supervisor->attached);
	if (!guarding->profile)
		return;
	ceiling_apply(guarding->profile, supervisor->ceiling_ns);
	if (!supervisor->is_quiet)
		notice("guarding, with the profile that was saved as %s; --relearn replaces it",
		       guarding->cache_path);
}
