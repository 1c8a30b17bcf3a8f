#include "guard/watch/kind.h"

#include "binary/elf/system.h"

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

// Its reply may show that it was for another request than the last that it read.
struct unit_kind kind_of_ended(struct inspection *inspection, struct unit_kind so_far,
			       const struct overrun *overrun)
{
	const struct unit *unit = &inspection->unit;
	CLEANUP(timed_request_free) struct timed_request timed = { 0 };
	kept_read_timed(inspection->inspector->shmem, unit->pid, unit->tid,
			overrun->request_address, overrun->end_ticks, &timed);
	struct unit_kind kind = find(inspection->inspector->profile, timed.kind);
	if (!timed.request.verb)
		return so_far.hash ? so_far : kind;
	if (kind.hash != so_far.hash || !inspection->request.verb) {
		request_clear(&inspection->request);
		inspection->request = request_copy(&timed.request);
	}
	return kind;
}

int64_t kind_highest_threshold_ns(const struct profile *profile)
{
	int64_t highest_ns = 0;
	VEC_EACH(kind, &profile->unit_kinds)
		highest_ns = MAX(highest_ns, kind->threshold_ns);
	return highest_ns;
}

// The context remembers the answer for each file, plus 1.
static bool ends_runtime(const struct stack_frame *frame, void *context)
{
	uint64_t *end = map_at(context, (uintptr_t)frame->file);
	*end = *end ?: 1 + (frame->file->image ? system_runtime_end(frame->file->image) : 0);
	return frame->function && frame->function == *end - 1;
}

bool kind_is_shut_down(const struct unit_kind *kind, const struct inspection *inspection)
{
	AUTO_MAP struct map ends = { 0 };
	return kind->hash == KIND_UNREAD && !inspection->request.verb &&
	       samples_share_where(&inspection->samples, ends_runtime, &ends) > 0.5;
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
