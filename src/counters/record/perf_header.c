#include "counters/record/perf_header.h"

#include "base/text.h"
#include "pmu/generic.h"

#include <inttypes.h>

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_ARCH = 6,
	FEATURE_CMDLINE = 11,
	FEATURE_EVENT_DESC = 12,
};

enum { MOST_EVENTS = 1 << 16, MOST_IDS = 1 << 22, MOST_BUILDS = 1 << 20, LONGEST_COMMAND = 4096 };

struct bytes {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static const uint8_t *next_bytes(struct bytes *in, uint64_t size)
{
	in->failed |= size > in->left;
	if (in->failed)
		return NULL;
	const uint8_t *start = in->at;
	in->at += size;
	in->left -= size;
	return start;
}

static uint64_t next_number(struct bytes *in, size_t size)
{
	uint64_t number = 0;
	const uint8_t *bytes = next_bytes(in, size);
	if (bytes)
		memcpy(&number, bytes, size);
	return number;
}

// The caller's. It ends at the first NUL.
static char *next_text(struct bytes *in, size_t size)
{
	const char *text = (const char *)next_bytes(in, size);
	return xasprintf("%.*s", text ? (int)size : 0, text ?: "");
}

static char *next_counted_text(struct bytes *in)
{
	return next_text(in, next_number(in, 4));
}

static void replace_text(char **text, char *with)
{
	free(*text);
	*text = with;
}

void perf_header_free(struct perf_header *header)
{
	VEC_EACH(event, &header->events)
		free(event->name);
	vec_free(&header->events);
	vec_free(&header->builds);
	map_free(&header->event_of_id);
	map_free(&header->build_of_path);
	free(header->command);
	free(header->architecture);
}

bool perf_header_add_event(struct perf_header *header, const uint8_t *attr, size_t attr_size,
			   const uint8_t *ids, size_t ids_size)
{
	if (attr_size < PERF_ATTR_SIZE_VER0 || header->events.count == MOST_EVENTS ||
	    header->event_of_id.count + ids_size / 8 > MOST_IDS)
		return false;
	memcpy(&vec_extend(&header->events, 1)->attr, attr,
	       MIN(attr_size, sizeof(struct perf_event_attr)));
	for (struct bytes in = { ids, ids_size }; in.left >= 8;)
		*map_at(&header->event_of_id, next_number(&in, 8)) = header->events.count;
	return true;
}

static bool add_build(struct perf_header *header, struct bytes *in)
{
	enum { ID_ROOM = 20, FIXED_SIZE = 36, HAS_ID_SIZE = 1 << 15 };
	next_number(in, 4); // The type.
	uint64_t misc = next_number(in, 2), size = next_number(in, 2);
	next_number(in, 4); // The pid.
	const uint8_t *bytes = next_bytes(in, ID_ROOM + 4);
	AUTO_FREE char *path = next_text(in, size - FIXED_SIZE);
	if (in->failed || header->builds.count == MOST_BUILDS)
		return false;
	struct module_id id = { misc & HAS_ID_SIZE ? MIN(bytes[ID_ROOM], ID_ROOM) : ID_ROOM };
	memcpy(id.bytes, bytes, id.length);
	uint64_t *known = map_at(&header->build_of_path, hash_mix_text(0, path));
	if (!*known) {
		vec_push(&header->builds, id);
		*known = header->builds.count;
	} else if (!module_id_equal(&header->builds.items[*known - 1], &id)) {
		header->builds.items[*known - 1] = (struct module_id){ 0 };
	}
	return true;
}

const struct module_id *perf_header_build(const struct perf_header *header, const char *path)
{
	uint64_t known = map_get(&header->build_of_path, hash_mix_text(0, path));
	const struct module_id *id = known ? &header->builds.items[known - 1] : NULL;
	return id && id->length ? id : NULL;
}

static void read_command(struct perf_header *header, struct bytes *in)
{
	char *command = NULL;
	for (uint64_t count = next_number(in, 4); count && !in->failed; count--) {
		AUTO_FREE char *word = next_counted_text(in);
		text_append(&command, " ", command ? word : text_base_name(word));
		if (strlen(command) >= LONGEST_COMMAND)
			break;
	}
	replace_text(&header->command, command);
}

static void name_event(struct perf_header *header, uint64_t number, char *name)
{
	if (number && number <= header->events.count)
		replace_text(&header->events.items[number - 1].name, name);
	else
		free(name);
}

static void read_event_names(struct perf_header *header, struct bytes *in)
{
	uint64_t count = next_number(in, 4), attr_size = next_number(in, 4);
	for (uint64_t i = 0; i < count && !in->failed; i++) {
		next_bytes(in, attr_size);
		uint64_t id_count = next_number(in, 4);
		char *name = next_counted_text(in);
		name_event(header,
			   id_count ? map_get(&header->event_of_id, next_number(in, 8)) : i + 1,
			   name);
		next_bytes(in, id_count ? 8 * (id_count - 1) : 0);
	}
}

bool perf_header_wants_feature(uint64_t feature)
{
	return feature == FEATURE_BUILD_ID || feature == FEATURE_ARCH ||
	       feature == FEATURE_CMDLINE || feature == FEATURE_EVENT_DESC;
}

bool perf_header_add_feature(struct perf_header *header, uint64_t feature, const uint8_t *bytes,
			     size_t size)
{
	struct bytes in = { bytes, size };
	while (feature == FEATURE_BUILD_ID && in.left)
		if (!add_build(header, &in))
			return false;
	if (feature == FEATURE_ARCH)
		replace_text(&header->architecture, next_counted_text(&in));
	else if (feature == FEATURE_CMDLINE)
		read_command(header, &in);
	else if (feature == FEATURE_EVENT_DESC)
		read_event_names(header, &in);
	return !in.failed;
}

bool perf_header_add_record(struct perf_header *header, const struct perf_event_header *record)
{
	enum { UPDATE_OF_NAME = 2 };
	struct bytes in = { (const uint8_t *)(record + 1), record->size - sizeof(*record) };
	switch (record->type) {
	case PERF_OWN_ATTR: {
		struct bytes ahead = in;
		next_number(&ahead, 4); // The type.
		uint64_t size = next_number(&ahead, 4);
		const uint8_t *attr = next_bytes(&in, size);
		return attr && perf_header_add_event(header, attr, size, in.at, in.left);
	}
	case PERF_OWN_BUILD_ID:
		return add_build(header, &(struct bytes){ (const uint8_t *)record, record->size });
	case PERF_OWN_FEATURE: {
		uint64_t feature = next_number(&in, 8);
		return !in.failed && perf_header_add_feature(header, feature, in.at, in.left);
	}
	case PERF_OWN_EVENT_UPDATE:
		if (next_number(&in, 8) == UPDATE_OF_NAME) {
			uint64_t number = map_get(&header->event_of_id, next_number(&in, 8));
			name_event(header, number, next_text(&in, in.left));
		}
		return !in.failed;
	default:
		return true;
	}
}

char *perf_header_event_name(const struct perf_file_event *event)
{
	if (event->name && *event->name)
		return text_printable(event->name);
	uint32_t type = event->attr.type;
	uint64_t config = event->attr.config;
	const char *name = generic_name(type, config);
	if (name)
		return xstrdup(name);
	return xasprintf("type %" PRIu32 " config 0x%" PRIx64, type, config);
}
