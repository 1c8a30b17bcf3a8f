#include "cli/guarding.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "cli/outlets.h"
#include "guard/enter/program.h"
#include "guard/learn/cache.h"
#include "guard/learn/timing.h"
#include "guard/revise/carry.h"
#include "model/profile/file.h"

#define MIB (INT64_C(1) << 20)
#define LARGEST_STORE_CAP_BYTES (INT64_C(1) << 44)

enum { MOST_ARGUMENT_BYTES = 64 << 20 };

static struct error *follow(pid_t pid);

struct guarding guarding = { .supervisor = { .store_path = DEFAULT_STORE,
					     .store_cap = DEFAULT_SIZE_CAP_MIB * MIB,
					     .follow = follow } };

// Those of the first process. A successor's profile is saved where its next start will look.
static char *const *arguments;

static void check_options(struct argp_state *state)
{
	if (guarding.relearns && guarding.profile_path)
		argp_error(state, "give either -p or --relearn, not both");
	static const char *const levels[] = { "verb", "shape", "text" };
	guarding.supervisor.request_level = TEXT_INDEX(guarding.request_level ?: "verb", levels);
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
	{ "requests", 0, "verb|shape|text",
	  "How much of a slow request to keep: its verb (the default), its first line without the values, or that line as it came",
	  .choice = &guarding.request_level },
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

static void recall(const struct image *image)
{
	struct supervisor_options *supervisor = &guarding.supervisor;
	free(supervisor->cache_path);
	supervisor->cache_path = cache_path(supervisor->executable, image, arguments,
					    supervisor->attached ?: getpid());
	if (!supervisor->cache_path)
		notice("the profile will not be saved, since neither "
		       "XDG_CACHE_HOME nor HOME is set");
	else if (!guarding.relearns || supervisor->is_following)
		supervisor->profile = cache_load(supervisor->cache_path, supervisor->attached);
	if (!supervisor->profile)
		return;
	timing_apply_ceiling(supervisor->profile, supervisor->ceiling_ns);
	if (!supervisor->is_quiet)
		notice("guarding, with the profile that was saved as %s; --relearn replaces it",
		       supervisor->cache_path);
}

void guarding_recall(const struct image *image, char *const *words)
{
	arguments = words;
	recall(image);
}

// The result lasts until we exit.
static char *const *read_arguments(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", pid), *words = NULL;
	size_t size = 0;
	error_free(file_read(path, MOST_ARGUMENT_BYTES, &words, &size));
	string_vec list = { 0 };
	// A server that sets its title leaves one word, and empty ones after it.
	for (size_t at = 0; at < size; at += strlen(words + at) + 1)
		if (words[at] && (at || strchr(words, ' ')))
			vec_push(&list, xstrdup(words + at));
	vec_push(&list, NULL);
	return list.items;
}

static struct error *load_profile(const struct image *executable)
{
	pid_t pid = guarding.supervisor.attached;
	struct error *err = guarding_load();
	if (err)
		return err;
	struct profile *profile = guarding.supervisor.profile;
	const struct profile_module *learned = &profile->modules.items[0];
	if (!module_id_equal(&learned->id, &executable->id) &&
	    !builds_share_name(learned->path, executable->path))
		return error_hint(
			error_new("the profile is of %s, but process %d runs %s", learned->path,
				  pid, executable->path),
			"Give the ID of the program itself, not of its launcher; or leave out -p.");
	AUTO_FREE char *root = xasprintf("/proc/%d/root", pid);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", pid);
	struct build_paths where = { root, link, .is_named_by_user = true };
	// An upgrade on disk does not matter to a process that still runs the profile's builds.
	return cache_find_changed(profile, pid) ? carry_with_notice(profile, &where) : NULL;
}

struct error *guarding_choose_process(pid_t pid)
{
	static char *path;
	AUTO(image_free) struct image *executable = NULL;
	struct error *err = program_identify(pid, &executable);
	if (err)
		return err;
	free(path);
	guarding.supervisor.executable = path = xstrdup(executable->path);
	guarding.supervisor.attached = pid;
	if (guarding.profile_path)
		return load_profile(executable);
	arguments = arguments ?: read_arguments(pid);
	recall(executable);
	return NULL;
}

static struct error *follow(pid_t pid)
{
	guarding.supervisor.is_following = true;
	profile_free(take(&guarding.supervisor.profile));
	return guarding_choose_process(pid);
}
