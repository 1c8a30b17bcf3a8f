#include "pmu/trust_file.h"

#include "base/file.h"
#include "base/home.h"

#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

enum { SIZE_LIMIT = 4 << 20, EVENT_LIMIT = 4096 };

#define LARGEST 1e15

static json_t *event_to_json(const struct event_trust *entry)
{
	json_t *overcount = json_object();
	for (int cause = 0; cause < DISTURBANCES; cause++)
		json_object_set_new(overcount, disturbance_name(cause),
				    json_real(entry->overcount[cause]));
	return json_pack("{so ss ss so so so so so so so}", "event", json_text(entry->event),
			 "source", count_source_name(entry->source), "verdict",
			 count_trust_name(entry->verdict), "bias", json_number_or_null(entry->bias),
			 "spread", json_number_or_null(entry->spread), "deviation",
			 json_number_or_null(entry->deviation), "overcount", overcount, "skid",
			 json_number_or_null(entry->skid), "most_skid",
			 json_number_or_null(entry->most_skid), "missing_share",
			 json_number_or_null(entry->missing_share));
}

char *trust_file_format(const struct trust *trust, const json_t *machine)
{
	json_t *events = json_array(), *counted_by = json_object();
	VEC_EACH(entry, &trust->events)
		json_array_append_new(events, event_to_json(entry));
	for (int cause = 0; cause < DISTURBANCES; cause++)
		json_object_set_new(counted_by, disturbance_name(cause),
				    json_text(trust->disturbance_events[cause]));
	AUTO_JSON json_t *root =
		json_pack("{si sO so so}", "version", TRUST_FILE_VERSION, "machine", machine,
			  "counted_by", counted_by, "events", events);
	AUTO_FREE char *text = json_dumps(root, JSON_INDENT(1) | JSON_DIGITS);
	return xasprintf("%s\n", text);
}

static struct error *parse_event(json_t *object, struct trust *trust)
{
	const char *event, *source_name, *verdict_name;
	json_t *overcount;
	if (json_unpack(object, "{ss ss ss so}", "event", &event, "source", &source_name, "verdict",
			&verdict_name, "overcount", &overcount) < 0)
		return error_new("an event lacks its name, source, verdict or overcount");
	int source = TEXT_INDEX(source_name, count_source_names);
	int verdict = TEXT_INDEX(verdict_name, count_trust_names);
	if (source < 0 || verdict < 0)
		return error_new("%s has an unknown source or verdict", event);

	struct event_trust *entry = trust_add(trust, event, source);
	entry->verdict = verdict;
	entry->bias = json_number_at(object, "bias");
	entry->spread = json_number_at(object, "spread");
	entry->deviation = json_number_at(object, "deviation");
	entry->skid = json_number_at(object, "skid");
	entry->most_skid = json_number_at(object, "most_skid");
	entry->missing_share = json_number_at(object, "missing_share");
	// What was not measured is NAN, and passes.
	bool is_sound = !(entry->spread < 0 || entry->most_skid < 0 || entry->most_skid > LARGEST);
	for (int cause = 0; cause < DISTURBANCES; cause++) {
		entry->overcount[cause] = json_number_at(overcount, disturbance_name(cause));
		is_sound &= fabs(entry->overcount[cause]) < LARGEST;
	}
	return is_sound ? NULL : error_new("%s has an impossible number", event);
}

struct error *trust_file_parse(const char *text, size_t size, const json_t *machine,
			       struct trust **out)
{
	json_error_t problem;
	AUTO_JSON json_t *root = json_loadb(text, size, 0, &problem);
	if (!root)
		return error_new("line %d: %s", problem.line, problem.text);
	json_int_t version = json_integer_value(json_object_get(root, "version"));
	if (version > TRUST_FILE_VERSION)
		return error_new("a newer perfguard wrote it, in version %lld", version);
	json_t *theirs, *counted_by, *events, *object;
	if (version < 1 ||
	    json_unpack(root, "{so so so}", "machine", &theirs, "counted_by", &counted_by, "events",
			&events) < 0 ||
	    !json_is_array(events) || json_array_size(events) > EVENT_LIMIT)
		return error_new("it is not an audit");

	AUTO(trust_free) struct trust *trust = xcalloc(1, sizeof(*trust));
	for (int cause = 0; cause < DISTURBANCES; cause++)
		trust->disturbance_events[cause] = xstrdup(
			json_string_value(json_object_get(counted_by, disturbance_name(cause))));
	size_t i;
	json_array_foreach(events, i, object) {
		struct error *err = parse_event(object, trust);
		if (err)
			return err;
	}
	*out = json_equal(machine, theirs) ? take(&trust) : NULL;
	return NULL;
}

// Machines may share a home folder, so each has a name of its own.
static char *path_in(const char *folder, const json_t *machine, bool is_simulated)
{
	AUTO_FREE char *key = json_dumps(machine, JSON_COMPACT);
	uint64_t hash = 0; // Not hash_mix_text: a change there would lose the saved audits.
	for (const char *c = key; *c; c++)
		hash = hash_mix(hash, (uint8_t)*c);
	return xasprintf("%s/audit-%s%016" PRIx64 ".json", folder, is_simulated ? "simulated-" : "",
			 hash);
}

struct trust *trust_load(const struct simulation *simulation)
{
	AUTO_FREE char *folder = home_cache_folder();
	if (!folder || access(folder, X_OK) < 0)
		return NULL;
	AUTO_JSON json_t *machine = machine_identify(simulation);
	AUTO_FREE char *path = path_in(folder, machine, simulation), *text = NULL;
	struct stat file;
	if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
		return NULL;
	size_t size;
	struct trust *trust = NULL;
	struct error *err = file_read(path, SIZE_LIMIT, &text, &size);
	if (!err)
		err = trust_file_parse(text, size, machine, &trust);
	if (err)
		error_print(error_hint(error_wrap(err, "ignoring the audit in %s", path),
				       "'perfguard audit' makes a new one."));
	return trust;
}

static struct error *write_audit(const struct trust *trust, const struct simulation *simulation,
				 char **path)
{
	AUTO_FREE char *folder = home_cache_folder();
	if (!folder)
		return error_new("HOME is not set to a full path");
	AUTO_JSON json_t *machine = machine_identify(simulation);
	AUTO_FREE char *target = path_in(folder, machine, simulation);
	AUTO_FREE char *text = trust_file_format(trust, machine);
	file_make_parents(target);
	struct error *err = file_replace(target, text, strlen(text));
	if (!err)
		*path = take(&target);
	return err;
}

struct error *trust_file_write(const struct trust *trust, const struct simulation *simulation,
			       char **path)
{
	struct error *err = write_audit(trust, simulation, path);
	if (err)
		return error_hint(error_wrap(err, "cannot save the audit"),
				  "Set XDG_CACHE_HOME to a folder that you can write to.");
	return NULL;
}
