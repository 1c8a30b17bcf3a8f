#include "counters/record/perf_file.h"

#include <errno.h>
#include <sys/stat.h>
#include <zstd.h>

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define FIRST_MAGIC "PERFFILE"

enum { RECORD_WORDS = (UINT16_MAX + 1) / 8, LARGEST_SECTION = 64 << 20 };

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size; // The pipe format's header ends here.
	uint64_t attr_size;
	struct section attrs, data, event_types;
	uint64_t features[4];
};

struct perf_file {
	FILE *in;
	const char *name;
	struct perf_header *header;
	uint64_t size;	      // 0 unless it can be read out of order.
	uint64_t offset, end; // Of the records. A pipe's end is UINT64_MAX.
	uint64_t record[RECORD_WORDS], reread[RECORD_WORDS];

	// One stream runs through all compressed records, and what it holds may straddle them.
	ZSTD_DStream *zstd;
	ZSTD_inBuffer packed; // Within `record`.
	bool is_unpacking;
	size_t unpacked_size;
	uint64_t unpacked[RECORD_WORDS];
};

bool perf_file_has_magic(const void *start, size_t size)
{
	size = MIN(size, strlen(MAGIC));
	return size &&
	       (memcmp(start, MAGIC, size) == 0 || memcmp(start, SWAPPED_MAGIC, size) == 0 ||
		memcmp(start, FIRST_MAGIC, size) == 0);
}

struct error *perf_file_damaged(const struct perf_file *file, const char *what)
{
	return error_hint(error_new("%s is damaged: %s", file->name, what),
			  "Copy it again as a binary file, or record again.");
}

static struct error *truncated(const struct perf_file *file)
{
	if (ferror(file->in))
		return error_os(errno, "cannot read %s", file->name);
	return error_hint(
		error_new("%s is truncated: it ends before its contents do", file->name),
		"Copy it again, or record again and let perf finish. Check that the disk was not full.");
}

static struct error *read_next(struct perf_file *file, void *to, size_t size)
{
	if (size > file->end - file->offset)
		return perf_file_damaged(file, "a record runs past the end of the data");
	file->offset += size;
	return fread_unlocked(to, 1, size, file->in) == size ? NULL : truncated(file);
}

static bool is_inside(const struct perf_file *file, struct section section)
{
	return section.offset <= file->size && section.size <= file->size - section.offset;
}

static struct error *read_at(struct perf_file *file, struct section section, void *to)
{
	if (!is_inside(file, section))
		return truncated(file);
	ssize_t got = pread(fileno(file->in), to, section.size, (off_t)section.offset);
	if (got < 0)
		return error_os(errno, "cannot read %s", file->name);
	return (size_t)got == section.size ? NULL : truncated(file);
}

static struct error *load_section(struct perf_file *file, struct section section, uint8_t **bytes)
{
	if (!is_inside(file, section))
		return truncated(file);
	if (section.size > LARGEST_SECTION)
		return perf_file_damaged(file, "a part of its header is over 64 MiB");
	*bytes = xcalloc(section.size + 1, 1);
	return read_at(file, section, *bytes);
}

// Each entry is an attr, as large as the recording kernel's, and then where its IDs are.
static struct error *read_events(struct perf_file *file, const struct file_header *top)
{
	if (top->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct section) ||
	    top->attrs.size < top->attr_size)
		return perf_file_damaged(file, "it lists no events");
	AUTO_FREE uint8_t *entries = NULL;
	struct error *err = load_section(file, top->attrs, &entries);
	if (!entries)
		return err;
	size_t attr_size = top->attr_size - sizeof(struct section), ids_size = 0;
	for (size_t at = 0; !err && top->attrs.size - at >= top->attr_size; at += top->attr_size) {
		struct section where;
		memcpy(&where, entries + at + attr_size, sizeof(where));
		AUTO_FREE uint8_t *ids = NULL;
		err = load_section(file, where, &ids);
		if (err)
			return err;
		ids_size += where.size;
		if (ids_size > file->size ||
		    !perf_header_add_event(file->header, entries + at, attr_size, ids, where.size))
			return perf_file_damaged(file, "it lists too many events");
	}
	return err;
}

// After the data comes a table, with a section for each bit that is set.
static struct error *read_features(struct perf_file *file, const struct file_header *top)
{
	uint64_t entry = top->data.offset + top->data.size;
	for (unsigned feature = 0; feature < 8 * sizeof(top->features); feature++) {
		if (!(top->features[feature / 64] >> feature % 64 & 1))
			continue;
		struct section where = { 0 };
		struct error *err = read_at(file, (struct section){ entry, sizeof(where) }, &where);
		if (err)
			return err;
		if (!is_inside(file, where))
			return truncated(file);
		entry += sizeof(where);
		if (!perf_header_wants_feature(feature))
			continue;
		AUTO_FREE uint8_t *bytes = NULL;
		err = load_section(file, where, &bytes);
		if (err)
			return err;
		if (!perf_header_add_feature(file->header, feature, bytes, where.size))
			return perf_file_damaged(file, "its header cannot be understood");
	}
	return NULL;
}

static struct error *read_file_format(struct perf_file *file, struct file_header *top)
{
	enum { FEATURE_DIRECTORY = 24 };
	if (!file->size)
		return error_hint(error_new("%s is not in perf's pipe format", file->name),
				  "Name the file itself, or record with 'perf record -o -'.");
	if (top->size < offsetof(struct file_header, features))
		return perf_file_damaged(file, "its header is too small");
	struct error *err = read_at(file, (struct section){ 0, MIN(top->size, sizeof(*top)) }, top);
	if (err)
		return err;
	if (top->features[0] >> FEATURE_DIRECTORY & 1)
		return error_hint(
			error_new("%s is one part of a recording that fills a folder", file->name),
			"Record without --threads.");
	// perf writes the size last.
	if (!top->data.size || !is_inside(file, top->data))
		return truncated(file);
	err = read_events(file, top) ?: read_features(file, top);
	if (err)
		return err;
	file->offset = top->data.offset;
	file->end = top->data.offset + top->data.size;
	if (fseeko(file->in, (off_t)file->offset, SEEK_SET) < 0)
		return error_os(errno, "cannot read %s", file->name);
	return NULL;
}

static struct error *read_header(struct perf_file *file)
{
	struct file_header top = { 0 };
	file->offset = fread(&top, 1, offsetof(struct file_header, attr_size), file->in);
	if (!perf_file_has_magic(top.magic, file->offset))
		return error_hint(error_new("%s is not a perf.data file", file->name),
				  "Give what 'perf record' wrote.");
	if (file->offset < offsetof(struct file_header, attr_size))
		return truncated(file);
	if (memcmp(top.magic, MAGIC, sizeof(top.magic)) != 0)
		return error_hint(error_new("%s comes from %s", file->name,
					    top.magic[0] == 'P' ? "a perf older than 3.4"
								: "a big-endian machine"),
				  "Read it with 'perf report'.");
	return top.size == file->offset ? NULL : read_file_format(file, &top);
}

struct error *perf_file_open(FILE *in, const char *name, struct perf_header *header,
			     struct perf_file **out)
{
	AUTO(perf_file_close) struct perf_file *file = xcalloc(1, sizeof(*file));
	file->in = in;
	file->name = name;
	file->header = header;
	file->end = UINT64_MAX;
	struct stat status;
	if (fstat(fileno(in), &status) == 0 && S_ISREG(status.st_mode) && ftello(in) == 0)
		file->size = status.st_size;
	struct error *err = read_header(file);
	if (!err)
		*out = take(&file);
	return err;
}

void perf_file_close(struct perf_file *file)
{
	ZSTD_freeDStream(file->zstd);
	free(file);
}

// Leaves *out alone if the compressed records so far hold no more whole ones.
static struct error *next_unpacked(struct perf_file *file, struct perf_record *out)
{
	const struct perf_event_header *record = (const void *)file->unpacked;
	for (;;) {
		bool has_header = file->unpacked_size >= sizeof(*record);
		if (has_header && record->size < sizeof(*record))
			return perf_file_damaged(file, "a record has no size");
		if (has_header && file->unpacked_size == record->size) {
			file->unpacked_size = 0;
			*out = (struct perf_record){ record };
			return NULL;
		}
		ZSTD_outBuffer room = { file->unpacked, has_header ? record->size : sizeof(*record),
					file->unpacked_size };
		size_t before = file->packed.pos;
		if (ZSTD_isError(ZSTD_decompressStream(file->zstd, &room, &file->packed)))
			return perf_file_damaged(file, "it cannot be decompressed");
		file->is_unpacking = room.pos > file->unpacked_size || file->packed.pos > before;
		file->unpacked_size = room.pos;
		if (!file->is_unpacking)
			return NULL;
	}
}

static struct error *start_unpacking(struct perf_file *file, const struct perf_event_header *record)
{
	file->packed = (ZSTD_inBuffer){ record + 1, record->size - sizeof(*record) };
	if (record->type == PERF_OWN_COMPRESSED2) { // It gives a size, and is padded.
		if (file->packed.size < 8 || file->record[1] > file->packed.size - 8)
			return perf_file_damaged(file, "it cannot be decompressed");
		file->packed = (ZSTD_inBuffer){ &file->record[2], file->record[1] };
	}
	file->zstd = file->zstd ?: ZSTD_createDStream();
	file->is_unpacking = true;
	return file->zstd ? NULL : error_os(ENOMEM, "cannot decompress %s", file->name);
}

// Two kinds of record are followed by bytes that their size leaves out.
static struct error *skip_attachment(struct perf_file *file, const struct perf_event_header *record)
{
	size_t width = record->type == PERF_OWN_AUXTRACE ? 8 : 4;
	uint64_t left = 0;
	if (record->size < sizeof(*record) + width)
		return perf_file_damaged(file, "a record is too short");
	memcpy(&left, record + 1, width);
	struct error *err = NULL;
	for (size_t step; left && !err; left -= step) {
		step = MIN(left, sizeof(file->record));
		err = read_next(file, file->record, step);
	}
	return err;
}

static bool has_ended(struct perf_file *file)
{
	if (file->end != UINT64_MAX)
		return file->offset == file->end;
	return ungetc(getc_unlocked(file->in), file->in) == EOF && !ferror(file->in);
}

// Leaves *out alone if the record was only a wrapper.
static struct error *next_plain(struct perf_file *file, struct perf_record *out)
{
	struct perf_event_header *record = (void *)file->record;
	uint64_t offset = file->offset;
	struct error *err = read_next(file, record, sizeof(*record));
	if (err)
		return err;
	if (record->size < sizeof(*record))
		return perf_file_damaged(file, "a record has no size");
	err = read_next(file, record + 1, record->size - sizeof(*record));
	if (err)
		return err;
	if (record->type == PERF_OWN_COMPRESSED || record->type == PERF_OWN_COMPRESSED2)
		return start_unpacking(file, record);
	if (record->type == PERF_OWN_AUXTRACE || record->type == PERF_OWN_TRACING_DATA)
		return skip_attachment(file, record);
	*out = (struct perf_record){ record, file->size ? offset : 0 };
	return NULL;
}

struct error *perf_file_next(struct perf_file *file, struct perf_record *out)
{
	for (;;) {
		*out = (struct perf_record){ 0 };
		if (!file->is_unpacking && has_ended(file)) {
			bool is_whole = !file->unpacked_size && file->header->events.count;
			return is_whole ? NULL : truncated(file);
		}
		struct error *err =
			file->is_unpacking ? next_unpacked(file, out) : next_plain(file, out);
		if (err)
			return err;
		if (!out->bytes)
			continue;
		if (out->bytes->type < PERF_OWN_FIRST ||
		    out->bytes->type == PERF_OWN_FINISHED_ROUND)
			return NULL;
		if (!perf_header_add_record(file->header, out->bytes))
			return perf_file_damaged(file, "its header cannot be understood");
	}
}

struct error *perf_file_reread(struct perf_file *file, uint64_t offset, size_t size,
			       const struct perf_event_header **out)
{
	*out = (const void *)file->reread;
	struct error *err = read_at(file, (struct section){ offset, size }, file->reread);
	if (!err && (*out)->size != size)
		return perf_file_damaged(file, "it changed as it was read");
	return err;
}
