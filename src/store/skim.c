#include "store/skim.h"

// Evidence is read here as evidence_encode lays it out, with no tree built for it. Text in any
// other layout gives a poorer hash, and nothing worse.

struct caller {
	long parent;
	uint64_t place_hash;
	bool has_name;
};

typedef VEC(struct caller) caller_vec;

static const char *skip_string(const char *quote)
{
	const char *at = quote + 1;
	while (*(at += strcspn(at, "\"\\")) == '\\' && at[1])
		at += 2;
	return at;
}

// A frame is [parent,module,function,address,name,...]. Returns its last bracket, or NULL.
static const char *read_frame(const char *bracket, struct caller *frame)
{
	char *at;
	frame->parent = strtol(bracket + 1, &at, 10);
	for (int field = 0; field < 2 && *at == ','; field++)
		frame->place_hash = hash_mix(frame->place_hash, strtoull(at + 1, &at, 10));
	const char *name = at + strspn(at, ",-0123456789");
	frame->has_name = *name == '"';
	return strchr(frame->has_name ? skip_string(name) : name, ']');
}

static const char *find_value(const char *evidence, const char *key)
{
	const char *found = strstr(evidence, key);
	return found ? found + strlen(key) : "";
}

static uint64_t hash_way_to_name(const char *evidence, caller_vec *frames)
{
	long culprit = strtol(find_value(evidence, "\"culprit\":"), NULL, 10);
	frames->count = 0;
	for (const char *at = find_value(evidence, "\"frames\":[");
	     at && *at == '[' && (long)frames->count <= culprit;) {
		at = read_frame(at, vec_extend(frames, 1));
		at = at && at[1] == ',' ? at + 2 : NULL;
	}
	uint64_t hash = 0;
	for (long frame = culprit, callee = (long)frames->count; frame >= 0 && frame < callee;
	     frame = frames->items[callee = frame].parent) {
		hash = hash_mix(hash, frames->items[frame].place_hash);
		if (frames->items[frame].has_name)
			break;
	}
	return hash;
}

struct error *store_skim(const struct store *store, skimmed_vec *out)
{
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows =
		database_prepare(store, "SELECT culprit, evidence FROM incidents ORDER BY id", "");
	AUTO_VEC caller_vec frames = { 0 };
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW) {
		const char *label = (const char *)sqlite3_column_text(rows, 0) ?: "";
		const char *evidence = (const char *)sqlite3_column_text(rows, 1) ?: "";
		vec_push(out, { hash_mix_text(hash_way_to_name(evidence, &frames), label),
				*find_value(evidence, "\"queued\":") == '[' });
	}
	return status == SQLITE_DONE || store->is_empty ? NULL : database_error(store, "read");
}
