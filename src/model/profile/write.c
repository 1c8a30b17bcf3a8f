// Writes a profile's file, with its bulky parts on single lines, so that it can be reviewed.
#include "base/file.h"
#include "base/json.h"
#include "model/profile/file.h"

#include <inttypes.h>

static json_t *location_json(struct location at)
{
	return json_sprintf("%" PRIu32 ":0x%" PRIx32, at.module, at.address);
}

// Thousands of functions would bury the rest, so each module's go on one line.
static json_t *location_set_json(const u64_vec *keys)
{
	json_t *lines = json_array();
	for (size_t i = 0; i < keys->count;) {
		uint32_t module = location_of_key(keys->items[i]).module;
		AUTO_FREE char *line = NULL;
		FILE *out = xopen_memstream(&line);
		fprintf(out, "%" PRIu32 ":", module);
		for (; i < keys->count && location_of_key(keys->items[i]).module == module; i++)
			fprintf(out, " %" PRIx32, location_of_key(keys->items[i]).address);
		fclose(out);
		json_array_append_new(lines, json_string(line));
	}
	return lines;
}

static json_t *functions_json(const profile_function_vec *functions)
{
	json_t *list = json_array();
	VEC_EACH(function, functions)
		json_array_append_new(list, json_pack("{so so}", "name", json_text(function->name),
						      "at", location_json(function->start)));
	return list;
}

static json_t *module_json(const struct profile_module *module)
{
	json_t *refused = json_object();
	for (enum refusal refusal = SITE_OK + 1; refusal < REFUSAL_COUNT; refusal++)
		if (module->refusals[refusal])
			json_object_set_new(refused, refusal_name(refusal),
					    json_integer(module->refusals[refusal]));
	return json_pack("{so ss sI so}", "path", json_text(module->path), "id",
			 module_id_text(&module->id).text, "functions",
			 (json_int_t)module->function_count, "refused", refused);
}

static json_t *wait_json(const struct wait_rule *wait)
{
	json_t *json = json_pack("{ss sb}", "call", call_name(wait->call), "starts_unit",
				 wait->starts_unit);
	if (!wait->frame_count) {
		json_object_set_new(json, "fd", json_integer(wait->fd));
		return json;
	}
	json_t *frames = json_array();
	for (const struct wait_frame *frame = wait->frames;
	     frame < wait->frames + wait->frame_count; frame++)
		json_array_append_new(frames, json_pack("{so sI}", "returns_to",
							location_json(frame->returns_to), "offset",
							(json_int_t)frame->offset));
	json_object_set_new(json, "frames", frames);
	return json;
}

static json_t *loop_json(const struct profile_loop *loop)
{
	json_t *markers = json_array(), *waits = json_array();
	VEC_EACH(marker, &loop->markers)
		json_array_append_new(markers,
				      json_pack("{so so so}", "caller", json_text(marker->caller),
						"returns_to", location_json(marker->returns_to),
						"callees", functions_json(&marker->callees)));
	VEC_EACH(wait, &loop->waits)
		json_array_append_new(waits, wait_json(wait));
	json_t *json =
		json_pack("{so sb sb sb sb sI so so}", "homes", functions_json(&loop->homes),
			  "starts_at_wait", loop->rule.starts_at_wait, "one_shot",
			  loop->rule.one_shot, "contained", loop->rule.is_contained, "by_hand",
			  loop->rule.by_hand, "untyped_samples", (json_int_t)loop->untyped_count,
			  "markers", markers, "waits", waits);
	if (loop->rule.follows_requests) {
		json_object_set_new(json, "follows_requests", json_true());
		json_object_set_new(json, "has_clients", json_boolean(loop->rule.has_clients));
	}
	if (loop->longest_backlog_ns)
		json_object_set_new(json, "longest_backlog_ms", json_ms(loop->longest_backlog_ns));
	if (loop->untyped_threshold_ns)
		json_object_set_new(json, "untyped_threshold_ms",
				    json_ms(loop->untyped_threshold_ns));
	return json;
}

static json_t *guards_json(const struct votes *guards)
{
	json_t *numbers = json_array();
	for (unsigned guard = 0; guard < MAX_GUARDS; guard++)
		if (votes_have(guards, guard))
			json_array_append_new(numbers, json_integer(guard));
	return numbers;
}

static json_t *calls_json(const struct profile_type *type)
{
	AUTO_FREE char *line = NULL;
	FILE *out = xopen_memstream(&line);
	VEC_EACH(call, &type->calls) {
		struct location from = location_of_key(call->caller),
				to = location_of_key(call->callee);
		fprintf(out, " %" PRIu32 ":%" PRIx32 ">%" PRIu32 ":%" PRIx32 "=%.4g", from.module,
			from.address, to.module, to.address, call->per_unit);
	}
	fclose(out);
	return json_string(line + 1);
}

static void add_history(json_t *json, const struct profile_type *type)
{
	if (type->learned_name)
		json_object_set_new(json, "learned_name", json_text(type->learned_name));
	if (type->learned_threshold_ns)
		json_object_set_new(json, "learned_threshold_ms",
				    json_ms(type->learned_threshold_ns));
	AUTO_JSON json_t *names = json_array();
	VEC_EACH(name, &type->former_names)
		json_array_append_new(names, json_text(*name));
	if (type->former_names.count)
		json_object_set(json, "former_names", names);
	AUTO_FREE char *latencies = latencies_format(&type->latencies);
	if (type->latencies.count)
		json_object_set_new(json, "latencies", json_string(latencies));
	if (type->calls.count)
		json_object_set_new(json, "calls", calls_json(type));
}

static json_t *type_json(const struct profile_type *type)
{
	const struct timing *timing = &type->timing;
	json_t *json = json_pack(
		"{so sI so ss sI so so so so so so so}", "name", json_text(type->name), "loop",
		(json_int_t)type->loop, "threshold_ms", json_ms(timing->threshold_ns), "basis",
		basis_name(timing->basis), "samples", (json_int_t)timing->samples, "median_ms",
		json_ms(timing->median_ns), "p99_ms", json_ms(timing->p99_ns), "max_ms",
		json_ms(timing->max_ns), "voters", guards_json(&type->ballot.voters), "needs",
		guards_json(&type->ballot.needs), "vetoes", guards_json(&type->ballot.vetoes),
		"functions", location_set_json(&type->functions));
	if (type->is_muted)
		json_object_set_new(json, "muted", json_true());
	add_history(json, type);
	return json;
}

static json_t *landmarks_json(const landmark_vec *landmarks)
{
	json_t *lines = json_array();
	VEC_EACH(landmark, landmarks) {
		AUTO_FREE char *line = landmark_format(landmark);
		json_array_append_new(lines, json_text(line));
	}
	return lines;
}

static json_t *kinds_json(const kind_vec *kinds)
{
	json_t *list = json_array();
	VEC_EACH(kind, kinds) {
		AUTO_FREE char *hash = xasprintf("%016" PRIx64, kind->hash);
		json_array_append_new(list, json_pack("{ss so so}", "hash", hash, "median_ms",
						      json_ms(kind->median_ns), "threshold_ms",
						      json_ms(kind->threshold_ns)));
	}
	return list;
}

static json_t *candidates_json(const struct profile *profile)
{
	json_t *list = json_array();
	VEC_EACH(candidate, &profile->candidates)
		json_array_append_new(
			list,
			json_pack("{so so so sI ss*}", "as", json_text(candidate->role), "call",
				  json_text(candidate->call), "at", json_text(candidate->at),
				  "calls", (json_int_t)candidate->calls, "lost", candidate->lost));
	return list;
}

char *profile_format(const struct profile *profile, bool on_one_line)
{
	json_t *modules = json_array(), *loops = json_array(), *types = json_array();
	VEC_EACH(module, &profile->modules)
		json_array_append_new(modules, module_json(module));
	VEC_EACH(loop, &profile->loops)
		json_array_append_new(loops, loop_json(loop));
	VEC_EACH(type, &profile->types)
		json_array_append_new(types, type_json(type));
	AUTO_JSON json_t *json = json_pack(
		"{ss si so so s{sI sI} so so so so so}", "format", "perfguard-profile", "version",
		PROFILE_VERSION, "launcher", json_text(profile->launcher), "floor_ms",
		json_ms(profile->floor_ns), "held_out", "units",
		(json_int_t)profile->held_out.units, "right", (json_int_t)profile->held_out.right,
		"modules", modules, "loops", loops, "guards", functions_json(&profile->guards),
		"types", types, "waiting_code", location_set_json(&profile->waiting_code));
	if (profile->held_out.untyped)
		json_object_set_new(json_object_get(json, "held_out"), "untyped",
				    json_integer((json_int_t)profile->held_out.untyped));
	if (profile->request_kinds.count)
		json_object_set_new(json, "request_kinds", kinds_json(&profile->request_kinds));
	if (profile->unit_kinds.count)
		json_object_set_new(json, "unit_kinds", kinds_json(&profile->unit_kinds));
	if (profile->left_out)
		json_object_set_new(json, "left_out", json_integer(profile->left_out));
	if (profile->candidates.count)
		json_object_set_new(json, "candidates", candidates_json(profile));
	if (profile->landmarks.count)
		json_object_set_new(json, "landmarks", landmarks_json(&profile->landmarks));
	AUTO_FREE char *text =
		json_dumps(json, (on_one_line ? JSON_COMPACT : JSON_INDENT(2)) | JSON_DIGITS);
	return xasprintf("%s\n", text);
}

struct error *profile_save(const struct profile *profile, const char *path)
{
	AUTO_FREE char *text = profile_format(profile, false);
	return file_replace(path, text, strlen(text));
}
