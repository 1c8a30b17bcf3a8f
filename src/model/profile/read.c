// Reads a profile's file. People edit these, so a fault is reported with its place.
#include "base/file.h"
#include "base/json.h"
#include "model/profile/file.h"

#include <math.h>

#define LONGEST_MS 1e9
#define MOST_UNITS 1e18
#define MOST_ITEMS 1000000
#define MOST_CALLEES 65536

// Reading goes on after a fault, with harmless values, and only the first fault is reported.
struct profile_reader {
	struct profile *profile;
	struct error *err;
	char place[48]; // Such as "types[3]".
	size_t marker_count, wait_count;
};

static void complain(struct profile_reader *in, const char *key, const char *expected)
{
	if (!in->err)
		in->err = error_new("%s%s%s must be %s", in->place, *in->place ? "." : "", key,
				    expected);
}

static double check_number(struct profile_reader *in, const json_t *value, const char *key,
			   double low, double high, bool whole)
{
	double number = json_number_value(value);
	if (json_is_number(value) && number >= low && number <= high &&
	    (!whole || number == floor(number)))
		return number;
	AUTO_FREE char *expected =
		xasprintf("a %snumber from %g to %g", whole ? "whole " : "", low, high);
	complain(in, key, expected);
	return low;
}

static uint64_t read_count(struct profile_reader *in, const json_t *object, const char *key,
			   double most)
{
	return (uint64_t)check_number(in, json_object_get(object, key), key, 0, most, true);
}

static int64_t read_ms(struct profile_reader *in, const json_t *object, const char *key,
		       double least)
{
	return llround(
		check_number(in, json_object_get(object, key), key, least, LONGEST_MS, false) *
		NS_PER_MS);
}

static int64_t read_optional_ms(struct profile_reader *in, const json_t *object, const char *key,
				double least)
{
	return json_object_get(object, key) ? read_ms(in, object, key, least) : 0;
}

static bool read_flag(struct profile_reader *in, const json_t *object, const char *key)
{
	if (!json_is_boolean(json_object_get(object, key)))
		complain(in, key, "true or false");
	return json_is_true(json_object_get(object, key));
}

static bool read_optional_flag(struct profile_reader *in, const json_t *object, const char *key)
{
	return json_object_get(object, key) && read_flag(in, object, key);
}

static const char *read_text(struct profile_reader *in, const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));
	if (!text)
		complain(in, key, "a string");
	return text ? text : "";
}

static char *read_name(struct profile_reader *in, const json_t *object, const char *key)
{
	return text_printable(read_text(in, object, key));
}

static json_t *read_list(struct profile_reader *in, const json_t *object, const char *key,
			 size_t least, size_t most)
{
	json_t *list = json_object_get(object, key);
	if (json_is_array(list) && json_array_size(list) >= least && json_array_size(list) <= most)
		return list;
	AUTO_FREE char *expected = xasprintf("a list of %zu to %zu items", least, most);
	complain(in, key, expected);
	return NULL;
}

// Reads "MODULE:" and leaves *text after it.
static bool parse_module(const struct profile_reader *in, const char **text, uint32_t *module)
{
	char *end;
	unsigned long number = strtoul(*text, &end, 10);
	if (end == *text || *end != ':' || number >= in->profile->modules.count)
		return false;
	*module = number;
	*text = end + 1;
	return true;
}

static bool parse_address(const char **text, uint32_t *address)
{
	char *end;
	unsigned long number = strtoul(*text, &end, 16);
	if (end == *text || number > INT32_MAX)
		return false;
	*address = number;
	*text = end;
	return true;
}

static struct location read_location(struct profile_reader *in, const json_t *object,
				     const char *key)
{
	struct location at = { 0 };
	const char *text = read_text(in, object, key);
	if (!parse_module(in, &text, &at.module) || !parse_address(&text, &at.address) || *text)
		complain(in, key, "a module's number and an address, as in \"0:0x1a2b\"");
	return at;
}

static u64_vec read_location_set(struct profile_reader *in, const json_t *object, const char *key)
{
	u64_vec keys = { 0 };
	size_t i;
	json_t *lines = read_list(in, object, key, 0, MAX_MODULES), *line;
	json_array_foreach(lines, i, line) {
		struct location at;
		const char *text = json_string_value(line);
		bool has_module = text && parse_module(in, &text, &at.module);
		while (has_module && parse_address(&text, &at.address))
			vec_push(&keys, location_key(at));
		if (!has_module || *text)
			complain(
				in, key,
				"a list of modules' numbers with addresses, as in \"0: 1a2b 1c00\"");
	}
	u64_vec_make_set(&keys);
	return keys;
}

static profile_function_vec read_functions(struct profile_reader *in, const json_t *object,
					   const char *key, size_t most)
{
	profile_function_vec functions = { 0 };
	size_t i;
	json_t *list = read_list(in, object, key, 0, most), *item;
	json_array_foreach(list, i, item)
		vec_push(&functions,
			 { read_location(in, item, "at"), read_name(in, item, "name") });
	return functions;
}

// JSON holds only Unicode, so a path's other bytes were written as text_printable shows them.
static char *restore_path(const char *text)
{
	AUTO_FREE char *path = xstrdup(text);
	char *end = path;
	for (const char *at = text; *at; end++) {
		bool is_escape =
			text_starts_with(at, "\\x") && strspn(at + 2, "0123456789abcdef") >= 2;
		int byte = is_escape ? (int)strtol((char[]){ at[2], at[3], '\0' }, NULL, 16) : 0;
		is_escape = byte && (byte < ' ' || byte > '~');
		*end = (char)(is_escape ? byte : *at);
		at += is_escape ? strlen("\\xff") : 1;
	}
	*end = '\0';
	// A name may itself look like an escape, as those that systemd makes do.
	AUTO_FREE char *written = text_printable(path);
	return strcmp(written, text) == 0 ? take(&path) : xstrdup(text);
}

static void read_module(struct profile_reader *in, const json_t *json)
{
	struct profile_module *module = vec_extend(&in->profile->modules, 1);
	module->path = restore_path(read_text(in, json, "path"));
	if (!module_id_parse(read_text(in, json, "id"), &module->id))
		complain(in, "id", "a build ID in hexadecimal");
	module->function_count = module->refusals[SITE_OK] =
		read_count(in, json, "functions", UINT32_MAX);
	const json_t *refused = json_object_get(json, "refused");
	for (enum refusal refusal = SITE_OK + 1; refusal < REFUSAL_COUNT; refusal++) {
		if (json_object_get(refused, refusal_name(refusal)))
			module->refusals[refusal] = read_count(in, refused, refusal_name(refusal),
							       module->refusals[SITE_OK]);
		module->refusals[SITE_OK] -= module->refusals[refusal];
	}
}

static struct wait_rule read_wait(struct profile_reader *in, const json_t *json)
{
	enum { DEEPEST_FRAME = 1 << 20 };
	struct wait_rule wait = { .starts_unit = read_flag(in, json, "starts_unit") };
	wait.call = call_by_name(read_text(in, json, "call"));
	if (wait.call == CALL_COUNT || !call_can_wait(wait.call))
		complain(in, "call", "a call that waits, such as \"poll\"");
	if (json_object_get(json, "fd")) {
		wait.fd = (int32_t)read_count(in, json, "fd", INT32_MAX);
		return wait;
	}
	size_t i;
	json_t *frames = read_list(in, json, "frames", 1, MAX_WAIT_FRAMES), *frame;
	json_array_foreach(frames, i, frame) {
		wait.frames[i].returns_to = read_location(in, frame, "returns_to");
		wait.frames[i].offset = read_count(in, frame, "offset", i ? DEEPEST_FRAME : 0);
		wait.frame_count++;
	}
	return wait;
}

static void read_loop(struct profile_reader *in, const json_t *json)
{
	struct profile_loop *loop = vec_extend(&in->profile->loops, 1);
	loop->homes = read_functions(in, json, "homes", MAX_MARKERS);
	loop->rule.starts_at_wait = read_flag(in, json, "starts_at_wait");
	loop->rule.one_shot = read_flag(in, json, "one_shot");
	loop->rule.is_contained = read_flag(in, json, "contained");
	loop->rule.by_hand = read_flag(in, json, "by_hand");
	loop->rule.follows_requests = read_optional_flag(in, json, "follows_requests");
	loop->rule.has_clients = read_optional_flag(in, json, "has_clients");
	loop->untyped_count = read_count(in, json, "untyped_samples", MOST_UNITS);
	loop->longest_backlog_ns = read_optional_ms(in, json, "longest_backlog_ms", 0);
	loop->untyped_threshold_ns = read_optional_ms(in, json, "untyped_threshold_ms", 0.001);
	size_t i;
	json_t *markers = read_list(in, json, "markers", 0, MAX_MARKERS - in->marker_count), *item;
	json_array_foreach(markers, i, item)
		vec_push(&loop->markers,
			 { read_location(in, item, "returns_to"), read_name(in, item, "caller"),
			   read_functions(in, item, "callees", MOST_CALLEES) });
	json_t *waits = read_list(in, json, "waits", 0, MAX_WAITS - in->wait_count);
	json_array_foreach(waits, i, item)
		vec_push(&loop->waits, read_wait(in, item));
	in->marker_count += loop->markers.count;
	in->wait_count += loop->waits.count;
}

static struct timing read_timing(struct profile_reader *in, const json_t *json)
{
	struct timing timing = { .threshold_ns = read_ms(in, json, "threshold_ms", 0.001) };
	timing.samples = read_count(in, json, "samples", MOST_UNITS);
	timing.median_ns = read_ms(in, json, "median_ms", 0);
	timing.p99_ns = read_ms(in, json, "p99_ms", 0);
	timing.max_ns = read_ms(in, json, "max_ms", 0);
	const char *basis = read_text(in, json, "basis");
	while (timing.basis + 1 < BASIS_COUNT && strcmp(basis_name(timing.basis), basis) != 0)
		timing.basis++;
	if (strcmp(basis_name(timing.basis), basis) != 0)
		complain(in, "basis", "as learn wrote it, such as \"measured\"");
	return timing;
}

static struct votes read_guards(struct profile_reader *in, const json_t *json, const char *key,
				size_t least)
{
	struct votes guards = { 0 };
	size_t i;
	json_t *numbers = read_list(in, json, key, least, MAX_GUARDS), *number;
	json_array_foreach(numbers, i, number)
		votes_add(&guards,
			  (unsigned)check_number(in, number, key, 0,
						 (double)in->profile->guards.count - 1, true));
	return guards;
}

static bool parse_key(const struct profile_reader *in, const char **text, char after, uint64_t *key)
{
	struct location at;
	if (!parse_module(in, text, &at.module) || !parse_address(text, &at.address) ||
	    **text != after)
		return false;
	++*text;
	*key = location_key(at);
	return true;
}

static void read_calls(struct profile_reader *in, const char *text, struct profile_type *type)
{
	struct profile_call call;
	char *end;
	while (parse_key(in, &text, '>', &call.caller) && parse_key(in, &text, '=', &call.callee)) {
		call.per_unit = strtod(text, &end);
		if (!(call.per_unit > 0 && call.per_unit < MOST_UNITS))
			break;
		vec_push(&type->calls, call);
		text = end;
		if (!*text)
			return;
	}
	complain(in, "calls", "as learn wrote it, such as \"0:1a2b>0:1c00=2.5\"");
}

// All of this is optional.
static void read_history(struct profile_reader *in, const json_t *json, struct profile_type *type)
{
	enum { MOST_NAMES = 1000 };
	type->is_muted = read_optional_flag(in, json, "muted");
	if (json_object_get(json, "learned_name"))
		type->learned_name = read_name(in, json, "learned_name");
	type->learned_threshold_ns = read_optional_ms(in, json, "learned_threshold_ms", 0.001);
	size_t i;
	json_t *names = NULL, *name;
	if (json_object_get(json, "former_names"))
		names = read_list(in, json, "former_names", 0, MOST_NAMES);
	json_array_foreach(names, i, name) {
		if (json_is_string(name))
			vec_push(&type->former_names, text_printable(json_string_value(name)));
		else
			complain(in, "former_names", "a list of strings");
	}
	if (json_object_get(json, "calls"))
		read_calls(in, read_text(in, json, "calls"), type);
	if (json_object_get(json, "latencies") &&
	    !latencies_parse(read_text(in, json, "latencies"), &type->latencies))
		complain(in, "latencies", "as learn wrote it, such as \"800-1000=25\"");
}

static void read_type(struct profile_reader *in, const json_t *json)
{
	struct profile_type *type = vec_extend(&in->profile->types, 1);
	type->name = read_name(in, json, "name");
	type->loop = read_count(in, json, "loop", (double)in->profile->loops.count - 1);
	type->timing = read_timing(in, json);
	type->ballot.voters = read_guards(in, json, "voters", 1);
	type->ballot.needs = read_guards(in, json, "needs", 1);
	type->ballot.vetoes = read_guards(in, json, "vetoes", 0);
	type->functions = read_location_set(in, json, "functions");
	read_history(in, json, type);
}

static void read_landmark(struct profile_reader *in, const json_t *json)
{
	landmark_vec *landmarks = &in->profile->landmarks;
	struct landmark *landmark = vec_extend(landmarks, 1);
	if (!landmark_parse(json_string_value(json) ?: "", landmark) ||
	    location_of_key(landmark->key).module >= in->profile->modules.count ||
	    (landmarks->count > 1 && landmark[-1].key >= landmark->key))
		complain(in, "text", "as learn wrote it");
}

static void read_candidate(struct profile_reader *in, const json_t *json)
{
	vec_push(&in->profile->candidates,
		 { read_name(in, json, "as"), read_name(in, json, "call"),
		   read_name(in, json, "at"),
		   json_object_get(json, "lost") ? read_name(in, json, "lost") : NULL,
		   read_count(in, json, "calls", MOST_UNITS) });
}

static struct profile_kind read_kind(struct profile_reader *in, const json_t *json)
{
	const char *text = read_text(in, json, "hash");
	char *end;
	uint64_t hash = strtoull(text, &end, 16);
	if (end == text || *end)
		complain(in, "hash", "as learn wrote it");
	return (struct profile_kind){ hash, read_ms(in, json, "median_ms", 0),
				      read_ms(in, json, "threshold_ms", 0) };
}

static void read_request_kind(struct profile_reader *in, const json_t *json)
{
	vec_push(&in->profile->request_kinds, read_kind(in, json));
}

static void read_unit_kind(struct profile_reader *in, const json_t *json)
{
	vec_push(&in->profile->unit_kinds, read_kind(in, json));
}

static void read_each(struct profile_reader *in, const json_t *json, const char *key, size_t least,
		      size_t most, void (*read_one)(struct profile_reader *, const json_t *))
{
	size_t i;
	json_t *list = read_list(in, json, key, least, most), *item;
	json_array_foreach(list, i, item) {
		snprintf(in->place, sizeof(in->place), "%s[%zu]", key, i);
		read_one(in, item);
	}
	in->place[0] = '\0';
}

// A site has one vote, so a second guard there would silence the first.
static void read_guard(struct profile_reader *in, const json_t *json)
{
	struct location start = read_location(in, json, "at");
	VEC_EACH(other, &in->profile->guards)
		if (location_key(other->start) == location_key(start))
			complain(in, "at", "different from every other guard's");
	vec_push(&in->profile->guards, { start, read_name(in, json, "name") });
}

static void read_held_out(struct profile_reader *in, const json_t *json)
{
	snprintf(in->place, sizeof(in->place), "held_out");
	struct held_out *held_out = &in->profile->held_out;
	held_out->units = read_count(in, json, "units", MOST_UNITS);
	held_out->right = read_count(in, json, "right", (double)held_out->units);
	if (json_object_get(json, "untyped"))
		held_out->untyped = read_count(in, json, "untyped", (double)held_out->units);
	in->place[0] = '\0';
}

static struct error *read_profile(const json_t *json, struct profile *profile)
{
	const char *format = json_string_value(json_object_get(json, "format"));
	if (!format || strcmp(format, "perfguard-profile") != 0)
		return error_new("it is JSON, but not a perfguard profile");
	struct profile_reader in = { .profile = profile };
	double version =
		check_number(&in, json_object_get(json, "version"), "version", 1, INT32_MAX, true);
	if (version > PROFILE_VERSION)
		return error_hint(
			error_new("its format is version %g, and this perfguard reads up to %d",
				  version, PROFILE_VERSION),
			"Upgrade perfguard, or learn a new profile with this one.");
	profile->launcher = xstrdup(read_text(&in, json, "launcher"));
	profile->floor_ns = read_ms(&in, json, "floor_ms", 0.001);
	read_held_out(&in, json_object_get(json, "held_out"));
	read_each(&in, json, "modules", 1, MAX_MODULES, read_module);
	read_each(&in, json, "loops", 1, MAX_LOOPS, read_loop);
	read_each(&in, json, "guards", 0, MAX_GUARDS, read_guard);
	read_each(&in, json, "types", 0, MAX_TYPES, read_type);
	profile->waiting_code = read_location_set(&in, json, "waiting_code");
	if (json_object_get(json, "request_kinds"))
		read_each(&in, json, "request_kinds", 0, MOST_REQUEST_KINDS, read_request_kind);
	if (json_object_get(json, "unit_kinds"))
		read_each(&in, json, "unit_kinds", 0, MOST_REQUEST_KINDS, read_unit_kind);
	vec_sort(&profile->request_kinds, compare_u64);
	vec_sort(&profile->unit_kinds, compare_u64);
	if (json_object_get(json, "landmarks"))
		read_each(&in, json, "landmarks", 0, MOST_ITEMS, read_landmark);
	if (json_object_get(json, "candidates"))
		read_each(&in, json, "candidates", 0, MOST_ITEMS, read_candidate);
	if (json_object_get(json, "left_out"))
		profile->left_out = read_count(&in, json, "left_out", UINT32_MAX);
	return in.err;
}

struct error *profile_parse(const char *text, size_t size, struct profile **out)
{
	AUTO_JSON json_t *json = NULL;
	AUTO(profile_free) struct profile *profile = xcalloc(1, sizeof(*profile));
	struct error *err =
		json_parse_file(text, size, "profile", &json) ?: read_profile(json, profile);
	if (!err)
		*out = take(&profile);
	return err;
}

struct error *profile_load(const char *path, struct profile **out)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	struct error *err = file_read(path, PROFILE_SIZE_LIMIT, &text, &size);
	if (err)
		return error_hint(
			err,
			"Name a profile, which 'perfguard learn -o PROFILE -- PROGRAM' writes.");
	err = profile_parse(text, size, out);
	if (err)
		return error_hint(
			error_wrap(err, "cannot use the profile %s", path),
			"Mend or restore the file, or make a new one with 'perfguard learn'.");
	return NULL;
}
