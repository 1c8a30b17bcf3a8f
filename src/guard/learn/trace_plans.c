#include "guard/learn/trace_plans.h"

#include "base/notice.h"
#include "guard/link/mapped.h"

enum { MOST_ANSWERS = 16 }; // At a time, so that a flood of requests cannot starve other work.

// Under its real name, which is the one that /proc will give when it is inspected.
static struct image *open_module(const struct plan_request *request, pid_t asker)
{
	AUTO_FREE char *as_seen = xasprintf(
		"/proc/%d/%s/%s", asker, request->path[0] == '/' ? "root" : "cwd", request->path);
	const char *paths[] = { request->path, as_seen };
	for (size_t i = 0; i < LENGTH(paths); i++) {
		AUTO_FREE char *real = realpath(paths[i], NULL);
		struct image *image = real ? mapped_open_module(0, real, &request->id) : NULL;
		if (image)
			return image;
	}
	return NULL;
}

static bool is_new(const struct catalog *catalog, const struct shmem *shmem,
		   const struct module_id *id)
{
	return catalog->modules.count < MAX_MODULES && catalog_find_module(catalog, id) < 0 &&
	       !shmem_find_plan(shmem, PHASE_TRACE, id);
}

void trace_plans_add(struct catalog *catalog, struct shmem *shmem, struct image *image)
{
	if (!is_new(catalog, shmem, &image->id)) {
		image_free(image);
		return;
	}
	AUTO_FREE struct plan *plan = catalog_add(catalog, image);
	if (!shmem_post_plan(shmem, plan))
		notice("there is no room to trace %s; its functions will not tell types apart",
		       image->path);
}

void trace_plans_answer(struct catalog *catalog, const struct listener *listener)
{
	struct shmem *shmem = listener->shmem;
	struct plan_request request;
	pid_t pid;
	for (int i = 0; i < MOST_ANSWERS && listener_next_request(listener, &request, &pid); i++) {
		if (!catalog)
			continue;
		struct image *image =
			is_new(catalog, shmem, &request.id) ? open_module(&request, pid) : NULL;
		if (image)
			trace_plans_add(catalog, shmem, image);
		if (!shmem_find_plan(shmem, PHASE_TRACE, &request.id)) // The agent waits for one.
			shmem_post_plan(shmem, &(struct plan){ request.id, PHASE_TRACE,
							       .module = MAX_MODULES });
	}
}
