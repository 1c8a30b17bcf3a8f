// A profile for a page: its loops, and the guards and times of their types.
#include "report/profile.h"
#include "report/html/histogram.h"
#include "report/html/parts.h"

static json_t *guards_json(const struct profile *profile, const struct votes *votes)
{
	json_t *names = json_array();
	for (unsigned guard = 0; guard < profile->guards.count; guard++)
		if (votes_have(votes, guard))
			json_array_append_new(names, json_text(profile->guards.items[guard].name));
	return names;
}

static json_t *type_json(const struct profile *profile, const struct profile_type *type)
{
	const struct timing *timing = &type->timing;
	struct histogram histogram = { 0 };
	VEC_EACH(bucket, &type->latencies)
		histogram_add(&histogram, *bucket);
	return json_pack(
		"{so sI so so so so ss so so so}", "name", json_text(type->name), "samples",
		(json_int_t)timing->samples, "median_ms", json_ms(timing->median_ns), "p99_ms",
		json_ms(timing->p99_ns), "max_ms", json_ms(timing->max_ns), "threshold_ms",
		json_ms(type->is_muted ? -1 : timing->threshold_ns), "basis",
		profile_threshold_reason(type), "needs", guards_json(profile, &type->ballot.needs),
		"voters", guards_json(profile, &type->ballot.voters), "histogram",
		histogram_json(&histogram));
}

static json_t *loop_json(const struct profile *profile, uint32_t number)
{
	const struct profile_loop *loop = &profile->loops.items[number];
	json_t *types = json_array();
	VEC_EACH(type, &profile->types)
		if (type->loop == number)
			json_array_append_new(types, type_json(profile, type));
	return json_pack("{so so so}", "home",
			 json_text(loop->homes.count ? loop->homes.items[0].name : NULL),
			 "untyped_threshold_ms",
			 json_ms(profile_untyped_threshold_ns(profile, number)), "types", types);
}

void page_add_profile(struct page *page, const struct profile *profile)
{
	json_t *loops = json_array();
	for (uint32_t i = 0; i < profile->loops.count; i++)
		json_array_append_new(loops, loop_json(profile, i));
	const struct profile_module *program = &profile->modules.items[0];
	json_print_new(json_pack("{so ss sI sI sI so}", "program",
				 json_text(profile->launcher ?: text_base_name(program->path)),
				 "build", module_id_text(&program->id).text, "guards",
				 (json_int_t)profile->guards.count, "held_out_units",
				 (json_int_t)profile->held_out.units, "held_out_right",
				 (json_int_t)profile->held_out.right, "loops", loops),
		       page_start_part(page, "profile"));
}
