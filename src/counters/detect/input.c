#include "counters/detect/input.h"

#include "base/file.h"
#include "base/notice.h"
#include "counters/detect/input_intervals.h"
#include "counters/detect/input_table.h"
#include "counters/explain/saved.h"

#include <errno.h>

enum { HEAD_SIZE = 1 << 16 };

// A pipe cannot be rewound, so what was read to tell the kind of file is served again from here.
struct replay {
	FILE *rest;
	char head[HEAD_SIZE + 1];
	size_t size, position;
	char last_byte;
};

static ssize_t replay_read(void *cookie, char *buffer, size_t room)
{
	struct replay *replay = cookie;
	size_t size = MIN(room, replay->size - replay->position);
	memcpy(buffer, replay->head + replay->position, size);
	replay->position += size;
	if (!size)
		size = fread(buffer, 1, room, replay->rest);
	if (size)
		replay->last_byte = buffer[size - 1];
	return ferror(replay->rest) ? -1 : (ssize_t)size;
}

static bool is_perf_output(struct replay *replay)
{
	AUTO(fclose) FILE *head = fmemopen(replay->head, replay->size, "r");
	AUTO_LINES struct lines lines = { head, "" };
	const char *line;
	while (head && !error_discard(lines_next(&lines, &line)) && line)
		if (saved_recognises(line))
			return true;
	return false;
}

static struct error *read_samples_header(const char *line, struct dataset *data, char **program)
{
	AUTO_JSON json_t *header = json_loads(line, JSON_DISABLE_EOF_CHECK, NULL);
	json_int_t version = json_integer_value(json_object_get(header, "version"));
	if (version > SAMPLES_VERSION)
		return error_hint(
			error_new("it has format version %lld, and this perfguard knows up to %d",
				  version, SAMPLES_VERSION),
			"Upgrade perfguard.");
	if (version < 1 || !json_is_string(json_object_get(header, "period_event")))
		return error_hint(
			error_new("its first line is damaged"),
			"A spreadsheet changes its quotes. Copy it from another file of the same 'detect collect' options.");
	*program = xstrdup(json_string_value(json_object_get(header, "program")));
	return origin_from_json(header, &data->origin);
}

struct error *input_read_stream(FILE *stream, const char *name, struct dataset *data)
{
	AUTO_FREE struct replay *replay = xcalloc(1, sizeof(*replay));
	replay->rest = stream;
	replay->size = fread(replay->head, 1, HEAD_SIZE, stream);
	AUTO(fclose) FILE *again = fopencookie(replay, "r", (cookie_io_functions_t){ replay_read });
	if (ferror(stream) || !again)
		return error_os(errno, "cannot read %s", name);
	if (text_starts_with(replay->head, "SQLite format") ||
	    text_starts_with(replay->head, "PERFILE"))
		return error_hint(
			error_new(
				"%s is a store or a perf.data file, which has no series of counts",
				name),
			"Use 'perfguard detect collect' or 'perf stat -I'.");
	const char *start = replay->head + strspn(replay->head, "\ufeff \t\r\n");
	bool is_ours = text_starts_with(start, SAMPLES_MARK);
	AUTO_FREE char *program = NULL;
	struct error *err = NULL;
	if (is_ours) {
		replay->position = start + strcspn(start, "\r\n") - replay->head;
		err = read_samples_header(start + strlen(SAMPLES_MARK), data, &program);
		if (err)
			return error_wrap(err, "cannot read %s", name);
	}
	if (!is_ours && is_perf_output(replay))
		err = input_read_intervals(again, name, data);
	else
		err = input_read_table(again, name, program, data);
	if (!err && !data->cells)
		return error_new("%s holds no samples", name);
	if (!err && is_ours && !strchr("\r\n", replay->last_byte))
		notice("%s ends within a row, so its last sample may be cut short", name);
	return err;
}

struct error *input_read(const char *path, struct dataset *data)
{
	AUTO(fclose) FILE *file = NULL;
	return lines_open_file(path, &file) ?: input_read_stream(file, lines_name_of(path), data);
}

struct error *input_add(const char *path, enum label label, struct dataset *data)
{
	AUTO_DATASET struct dataset more = { 0 };
	struct error *err = input_read(path, &more);
	if (err)
		return err;
	VEC_EACH(run, &more.runs)
		run->label = run->label ?: label;
	err = dataset_merge(data, &more);
	if (err)
		return error_wrap(err, "cannot use %s with the files before it",
				  lines_name_of(path));
	return NULL;
}
