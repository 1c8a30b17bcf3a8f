#include "base/json.h"

#include "base/utf16.h"

#define SQLITE_MAGIC "SQLite format 3"

json_t *json_object_of(const struct json_member *members, size_t count)
{
	json_t *object = json_object();
	for (size_t i = 0; i < count; i++)
		json_object_set_new(object, members[i].key, members[i].value);
	return object;
}

struct error *json_parse_file(const char *text, size_t size, const char *kind, json_t **out)
{
	AUTO_FREE char *converted = NULL;
	struct error *err = utf16_decode(&text, &size, &converted);
	if (err || !size)
		return err ?: error_new("it is empty");
	if (size >= sizeof(SQLITE_MAGIC) && memcmp(text, SQLITE_MAGIC, sizeof(SQLITE_MAGIC)) == 0)
		return error_hint(
			error_new("it is a store, not a %s", kind),
			"Read a store with 'perfguard report'. The profiles that run and attach learn are in ~/.cache/perfguard.");
	json_error_t problem;
	*out = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
	return *out ? NULL : error_new("line %d is not valid JSON: %s", problem.line, problem.text);
}
