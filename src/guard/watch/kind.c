#include "guard/watch/kind.h"

#include <inttypes.h>

static struct unit_kind find(const struct profile *profile, struct request_kind kind)
{
	const kind_vec *kinds = &profile->unit_kinds;
	return (struct unit_kind){ kind.own ?: KIND_UNREAD,
				   profile_find_kind(kinds, kind.own ?: KIND_UNREAD)
					   ?: profile_find_kind(kinds, kind.family) };
}

struct unit_kind kind_of_running(struct inspection *inspection)
{
	struct kept_request kept;
	bool has_request =
		unit_read_request(&inspection->unit, inspection->inspector->shmem, &kept);
	if (!unit_is_running(&inspection->unit))
		return (struct unit_kind){ 0 };
	if (has_request && !inspection->request.verb) {
		inspection->request = kept_parse(inspection->inspector->shmem, &kept);
		inspection->request_fd = kept.fd;
	}
	return find(inspection->inspector->profile,
		    has_request ? kept_kind(&kept) : (struct request_kind){ 0 });
}

struct unit_kind kind_of_ended(struct inspection *inspection, const struct overrun *overrun)
{
	const struct unit *unit = &inspection->unit;
	CLEANUP(timed_request_free) struct timed_request timed = { 0 };
	if (!kept_read_timed(inspection->inspector->shmem, unit->pid, unit->tid,
			     overrun->request_address, overrun->end_ticks, &timed))
		return find(inspection->inspector->profile, (struct request_kind){ 0 });
	if (!inspection->request.verb)
		inspection->request = request_copy(&timed.request);
	return find(inspection->inspector->profile, timed.kind);
}

void kind_describe(const struct unit_kind *kind, struct incident *incident)
{
	incident->kind = kind->hash;
	if (!kind->learned || kind->hash == KIND_UNREAD)
		return;
	const char *verb = incident->request.verb;
	bool has_verb = verb_is_known(verb) && !strchr(verb, ';');
	incident->type = xasprintf("%s%skind-%06" PRIx64, has_verb ? verb : "", has_verb ? ":" : "",
				   kind->learned->hash >> 40);
	incident->usual_ns = kind->learned->median_ns;
}
