#include "report/input/hosts.h"

#include "base/text.h"

#include <inttypes.h>

void hosts_free(struct hosts *hosts)
{
	VEC_EACH(host, &hosts->all) {
		free(host->store);
		free(host->name);
	}
	VEC_EACH(run, &hosts->runs) {
		free((char *)run->program);
		free((char *)run->program_id);
	}
	vec_free(&hosts->all);
	vec_free(&hosts->runs);
	map_free(&hosts->number_of_host);
	map_free(&hosts->stores_of_name);
}

static uint32_t host_number(struct hosts *hosts, const char *store, const char *name)
{
	uint64_t name_hash = hash_mix_text(0, name);
	uint64_t *known = map_at(&hosts->number_of_host, hash_mix_text(name_hash, store));
	if (!*known) {
		vec_push(&hosts->all, { text_printable(store), xstrdup(name) });
		*known = hosts->all.count;
		++*map_at(&hosts->stores_of_name, name_hash);
	}
	return *known - 1;
}

uint32_t hosts_add_run(struct hosts *hosts, uint32_t store_number, const char *store,
		       const struct stored_run *run)
{
	uint32_t number = host_number(hosts, store, run->host);
	const struct host *host = &hosts->all.items[number];
	vec_push(&hosts->runs, { host->store, *host->name ? host->name : NULL,
				 *run->program ? xstrdup(run->program) : NULL,
				 *run->program_id ? xstrdup(run->program_id) : NULL, store_number,
				 number, hosts->runs.count });
	return hosts->runs.count - 1;
}

char *hosts_label(const struct hosts *hosts, uint32_t number)
{
	const struct host *host = &hosts->all.items[number];
	if (!*host->name)
		return xstrdup(host->store);
	return map_get(&hosts->stores_of_name, hash_mix_text(0, host->name)) > 1
		       ? xasprintf("%s in %s", host->name, host->store)
		       : xstrdup(host->name);
}

char *hosts_cite(const struct hosts *hosts, uint32_t number, int64_t id)
{
	return hosts->has_several_stores
		       ? xasprintf("%s:%" PRId64, hosts->all.items[number].store, id)
		       : xasprintf("%" PRId64, id);
}
