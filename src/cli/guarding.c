#include "cli/guarding.h"

#include "base/notice.h"
#include "cli/outlets.h"
#include "guard/learn/cache.h"
#include "guard/learn/timing.h"
#include "model/profile/file.h"

#define MIB (INT64_C(1) << 20)
#define LARGEST_STORE_CAP_BYTES (INT64_C(1) << 44)

struct guarding guarding = { .supervisor = { .store_path = DEFAULT_STORE,
					     .store_cap = DEFAULT_SIZE_CAP_MIB * MIB } };

static void check_options(struct argp_state *state)
{
	if (guarding.relearns && guarding.profile_path)
		argp_error(state, "give either -p or --relearn, not both");
	guarding.supervisor.names_peers = !guarding.hides_peers;
	guarding.supervisor.sinks = outlets_list_sinks(guarding.supervisor.is_quiet);
}

static const struct option_row options[] = {
	{ "profile", 'p', "PROFILE",
	  "The profile that 'perfguard learn' wrote (default: learn one, and save it in ~/.cache/perfguard for next time)",
	  .text = &guarding.profile_path },
	{ "relearn", 0, NULL, "Learn afresh, even if a profile was saved last time",
	  .flag = &guarding.relearns },
	{ "ceiling", 0, "DURATION", "Allow no threshold above this (a bare number is milliseconds)",
	  .duration_ns = &guarding.supervisor.ceiling_ns, .unit = NS_PER_MS },
	STORE_OPTION(&guarding.supervisor.store_path, "the incidents"),
	{ "no-peers", 0, NULL, "Record no network addresses", .flag = &guarding.hides_peers },
	{ "store-cap", 0, "SIZE",
	  "Past this size, the oldest incidents make way (default: 256M; a bare number is MiB)",
	  .size_bytes = &guarding.supervisor.store_cap, .unit = MIB,
	  .most = LARGEST_STORE_CAP_BYTES },
	QUIET_OPTION(&guarding.supervisor.is_quiet),
	{ 0 },
};

const struct option_table guarding_options = { options, check_options, &outlet_options };

struct error *guarding_load(void)
{
	struct supervisor_options *supervisor = &guarding.supervisor;
	struct error *err = profile_load(guarding.profile_path, &supervisor->profile);
	if (!err)
		timing_apply_ceiling(supervisor->profile, supervisor->ceiling_ns);
	return err;
}

void guarding_recall(const struct image *image, char *const *arguments)
{
	struct supervisor_options *supervisor = &guarding.supervisor;
	supervisor->cache_path = cache_path(supervisor->executable, image, arguments);
	if (!supervisor->cache_path)
		notice("the profile will not be saved, since neither "
		       "XDG_CACHE_HOME nor HOME is set");
	else if (!guarding.relearns)
		supervisor->profile = cache_load(supervisor->cache_path, supervisor->attached);
	if (!supervisor->profile)
		return;
	timing_apply_ceiling(supervisor->profile, supervisor->ceiling_ns);
	if (!supervisor->is_quiet)
		notice("guarding, with the profile that was saved as %s; --relearn replaces it",
		       supervisor->cache_path);
}
