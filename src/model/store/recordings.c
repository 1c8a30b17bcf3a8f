#include "model/store/recordings.h"

#include "base/text.h"
#include "model/store/query.h"

static bool add_heading(struct store *store, const struct recording *it, int64_t *id)
{
	const char *sql = "INSERT INTO recordings (time_ns, command, event, source, trust,"
			  " precision, period, frequency_hz, covers_kernel)"
			  " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
	if (!database_change(store, sql, "issssiiii", it->time_ns, it->command, it->event,
			     count_source_name(it->source), count_trust_name(it->trust),
			     (int64_t)it->precision, it->period, it->frequency_hz,
			     (int64_t)it->covers_kernel))
		return false;
	*id = sqlite3_last_insert_rowid(store->db);
	return true;
}

static bool put_modules(struct store *store, const struct recording *it, int64_t id)
{
	for (size_t i = it->stored_modules; i < it->names.modules.count; i++) {
		const struct frame_module *module = &it->names.modules.items[i];
		if (!database_change(store, "INSERT INTO recorded_modules VALUES (?, ?, ?, ?)",
				     "iiss", id, (int64_t)i, module->path,
				     module_id_text(&module->id).text))
			return false;
	}
	return true;
}

static bool put_functions(struct store *store, const struct recording *it, int64_t id)
{
	const char *sql = "REPLACE INTO recorded_functions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
	for (size_t i = 0; i < it->functions.count; i++) {
		const struct function_hits *function = &it->functions.items[i];
		const struct frame *frame = &it->names.frames.items[i];
		if (!function->is_stored &&
		    !database_change(store, sql, "iiiiiiiiis", id, (int64_t)i,
				     (int64_t)frame->module, frame->function, function->size,
				     function->self.samples, function->self.weight,
				     function->total.samples, function->total.weight, frame->name))
			return false;
	}
	return true;
}

static bool put_calls(struct store *store, const struct recording *it, int64_t id)
{
	const char *sql = "REPLACE INTO recorded_calls VALUES (?, ?, ?, ?, ?, ?)";
	VEC_EACH(call, &it->calls)
		if (!call->is_stored &&
		    !database_change(store, sql, "iiiiii", id, (int64_t)(call - it->calls.items),
				     (int64_t)call->parent, (int64_t)call->function,
				     call->self.samples, call->self.weight))
			return false;
	return true;
}

static bool put_instructions(struct store *store, const struct recording *it, int64_t id)
{
	const char *sql = "REPLACE INTO recorded_instructions VALUES (?, ?, ?, ?, ?)";
	VEC_EACH(at, &it->instructions)
		if (!at->is_stored &&
		    !database_change(store, sql, "iiiii", id, (int64_t)at->function, at->address,
				     at->self.samples, at->self.weight))
			return false;
	return true;
}

static void mark_stored(struct recording *it)
{
	it->stored_modules = it->names.modules.count;
	VEC_EACH(function, &it->functions)
		function->is_stored = true;
	VEC_EACH(call, &it->calls)
		call->is_stored = true;
	VEC_EACH(instruction, &it->instructions)
		instruction->is_stored = true;
}

static bool put_all(struct store *store, const struct recording *it, int64_t *id)
{
	int64_t before, after;
	if (!database_bytes_used(store, &before) || (!*id && !add_heading(store, it, id)))
		return false;
	if (!put_modules(store, it, *id) || !put_functions(store, it, *id) ||
	    !put_calls(store, it, *id) || !put_instructions(store, it, *id))
		return false;
	// Its size is noted so that no incident need make way for it.
	const char *sql = "UPDATE recordings SET skid = ?, elapsed_ns = ?, finished = ?,"
			  " samples = ?, weight = ?, lost = ?, throttles = ?, cut_stacks = ?,"
			  " bytes = bytes + ? WHERE id = ?";
	return database_bytes_used(store, &after) &&
	       database_change(store, sql, "siiiiiiiii", skid_name(it->skid), it->elapsed_ns,
			       (int64_t)it->finished, it->all.samples, it->all.weight, it->lost,
			       it->throttles, it->cut_stacks, after - before, *id);
}

struct error *store_put_recording(struct store *store, struct recording *recording)
{
	int64_t id = recording->id;
	struct error *err = database_begin(store);
	if (!err)
		err = database_commit_if(store, put_all(store, recording, &id));
	if (err)
		return err;
	recording->id = id;
	mark_stored(recording);
	return NULL;
}

static struct hits next_hits(struct query *row)
{
	uint64_t samples = query_number(row);
	return (struct hits){ samples, query_number(row) };
}

// The value, up to `last`, that has the next column's text for its name; or else 0.
#define NEXT_NAMED(row, name_of, last)                                \
	({                                                            \
		const char *text_ = query_text(row);                  \
		unsigned value_ = (last);                             \
		while (value_ && strcmp(name_of(value_), text_) != 0) \
			value_--;                                     \
		value_;                                               \
	})

static void read_heading(struct query *row, struct recording *it)
{
	it->id = query_number(row);
	it->time_ns = query_number(row);
	it->elapsed_ns = query_number(row);
	it->command = text_printable(query_text(row));
	it->event = text_printable(query_text(row));
	it->source = NEXT_NAMED(row, count_source_name, SOURCE_SIMULATED);
	it->trust = NEXT_NAMED(row, count_trust_name, TRUST_UNSUPPORTED);
	it->precision = query_number(row);
	it->skid = NEXT_NAMED(row, skid_name, SKID_COUNT - 1);
	it->period = query_number(row);
	it->frequency_hz = query_number(row);
	it->covers_kernel = query_number(row);
	it->finished = query_number(row);
	it->all = next_hits(row);
	it->lost = query_number(row);
	it->throttles = query_number(row);
	it->cut_stacks = query_number(row);
	it->has_stacks = true;
}

static bool read_module(struct query *row, struct recording *it)
{
	struct frame_module *module = vec_push(&it->names.modules, { xstrdup(query_text(row)) });
	module_id_parse(query_text(row), &module->id);
	return true;
}

static bool read_function(struct query *row, struct recording *it)
{
	struct frame *frame = vec_push(&it->names.frames, { NO_FRAME, query_number(row) });
	frame->function = frame->address = query_number(row);
	const char *name = query_text(row);
	frame->name = *name ? text_printable(name) : NULL;
	struct function_hits *function = vec_push(&it->functions, { query_number(row) });
	function->self = next_hits(row);
	function->total = next_hits(row);
	return frame->module < it->names.modules.count;
}

static bool read_call(struct query *row, struct recording *it)
{
	struct call_hits *call = vec_push(&it->calls, { (int32_t)query_number(row) });
	call->function = query_number(row);
	call->self = next_hits(row);
	return call->parent >= NO_FRAME && call->parent < call - it->calls.items &&
	       call->function < it->functions.count;
}

static bool read_instruction(struct query *row, struct recording *it)
{
	struct instruction_hits *at = vec_push(&it->instructions, { query_number(row) });
	at->function = query_number(row);
	at->self = next_hits(row);
	return at->function < it->functions.count;
}

struct error *store_list_recordings(const struct store *store, recording_vec *out)
{
	const char *sql = "SELECT id, time_ns, elapsed_ns, command, event, source, trust,"
			  " precision, skid, period, frequency_hz, covers_kernel, finished,"
			  " samples, weight, lost, throttles, cut_stacks"
			  " FROM recordings ORDER BY id";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_RECORDINGS, sql, 0);
	while (query_next(&rows))
		read_heading(&rows, *vec_push(out, recording_new()));
	return query_error(&rows);
}

// Each refers only to those before it.
static const struct recorded_table {
	const char *sql;
	bool (*read)(struct query *row, struct recording *it); // False if the row makes no sense.
} tables[] = {
	{ "SELECT path, id FROM recorded_modules WHERE recording = ? ORDER BY number",
	  read_module },
	{ "SELECT module, start, name, size, self_samples, self_weight, total_samples, total_weight"
	  " FROM recorded_functions WHERE recording = ? ORDER BY number",
	  read_function },
	{ "SELECT parent, function, samples, weight"
	  " FROM recorded_calls WHERE recording = ? ORDER BY number",
	  read_call },
	{ "SELECT address, function, samples, weight"
	  " FROM recorded_instructions WHERE recording = ?",
	  read_instruction },
};

static struct error *load_table(const struct store *store, const struct recorded_table *table,
				struct recording *it)
{
	AUTO_QUERY struct query rows =
		query_start(store, STORE_WITH_RECORDINGS, table->sql, it->id);
	while (query_next(&rows))
		if (!table->read(&rows, it))
			return error_hint(
				error_new("a recording in the store %s is damaged", store->path),
				"Choose another with --recording=ID, or record again.");
	return query_error(&rows);
}

struct error *store_load_recording(const struct store *store, struct recording *recording)
{
	struct error *err = NULL;
	for (size_t i = 0; i < LENGTH(tables) && !err; i++)
		err = load_table(store, &tables[i], recording);
	return err;
}
