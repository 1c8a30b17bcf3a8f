#include "pmu/decode.h"

#include "base/macros.h"

#include <string.h>
#include <sys/mman.h>

// From Linux 6.8, whose headers we may lack.
#define SAMPLE_BRANCH_COUNTERS (1U << 19)

// The fields of the trailer that sample_id_all adds to every other kind of record.
#define TRAILER_FIELDS                                                                 \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

// Reading past the end gives zeros, and is remembered.
struct word_cursor {
	const uint64_t *next;
	size_t left; // In words.
	bool overran;
};

struct halves {
	uint32_t first, second;
};

static struct word_cursor open_body(const struct perf_event_header *record)
{
	return (struct word_cursor){ (const uint64_t *)(record + 1),
				     (record->size - sizeof(*record)) / sizeof(uint64_t) };
}

static const uint64_t *take_array(struct word_cursor *cursor, uint64_t count, size_t words_each)
{
	if (count > cursor->left / words_each) {
		*cursor = (struct word_cursor){ .overran = true };
		return NULL;
	}
	const uint64_t *start = cursor->next;
	if (count) {
		cursor->next += count * words_each;
		cursor->left -= count * words_each;
	}
	return start;
}

static uint64_t take_word(struct word_cursor *cursor)
{
	const uint64_t *word = take_array(cursor, 1, 1);
	return word ? *word : 0;
}

static uint64_t take_if(struct word_cursor *cursor, uint64_t is_there)
{
	return is_there ? take_word(cursor) : 0;
}

static struct halves split(uint64_t word)
{
	struct halves halves;
	memcpy(&halves, &word, sizeof(halves));
	return halves;
}

static const char *take_string(struct word_cursor *cursor)
{
	const char *text = (const char *)cursor->next;
	if (cursor->left && memchr(text, '\0', cursor->left * sizeof(uint64_t)))
		return text;
	cursor->overran = true;
	return NULL;
}

static size_t count_bits(uint64_t bits)
{
	return __builtin_popcountll(bits);
}

// Reads the fields of a sample that have a fixed size, and returns its event's ID.
static uint64_t take_head(struct word_cursor *cursor, uint64_t fields, struct sample *out)
{
	uint64_t id = take_if(cursor, fields & PERF_SAMPLE_IDENTIFIER);
	out->address = take_if(cursor, fields & PERF_SAMPLE_IP);
	struct halves thread = split(take_if(cursor, fields & PERF_SAMPLE_TID));
	out->pid = (pid_t)thread.first;
	out->tid = (pid_t)thread.second;
	out->time_ns = (int64_t)take_if(cursor, fields & PERF_SAMPLE_TIME);
	take_if(cursor, fields & PERF_SAMPLE_ADDR);
	uint64_t late_id = take_if(cursor, fields & PERF_SAMPLE_ID);
	take_if(cursor, fields & PERF_SAMPLE_STREAM_ID);
	take_if(cursor, fields & PERF_SAMPLE_CPU);
	out->period = take_if(cursor, fields & PERF_SAMPLE_PERIOD);
	return id ?: late_id;
}

bool decode_stamp(const struct perf_event_header *record, const struct perf_event_attr *attr,
		  struct record_stamp *out)
{
	struct word_cursor cursor = open_body(record);
	uint64_t fields = attr->sample_type;
	*out = (struct record_stamp){ 0 };
	if (record->type == PERF_RECORD_SAMPLE) {
		struct sample sample;
		out->id = take_head(&cursor, fields, &sample);
		out->time_ns = sample.time_ns;
	} else if (attr->sample_id_all) {
		size_t trailer_words = count_bits(fields & TRAILER_FIELDS);
		take_array(&cursor, cursor.left - MIN(trailer_words, cursor.left), 1);
		take_if(&cursor, fields & PERF_SAMPLE_TID);
		out->time_ns = (int64_t)take_if(&cursor, fields & PERF_SAMPLE_TIME);
		uint64_t early_id = take_if(&cursor, fields & PERF_SAMPLE_ID);
		take_if(&cursor, fields & PERF_SAMPLE_STREAM_ID);
		take_if(&cursor, fields & PERF_SAMPLE_CPU);
		out->id = take_if(&cursor, fields & PERF_SAMPLE_IDENTIFIER) ?: early_id;
	}
	return !cursor.overran;
}

static struct sampled_totals take_totals(struct word_cursor *cursor, uint64_t format)
{
	size_t times = count_bits(
		format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	size_t stride = 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
	if (!(format & PERF_FORMAT_GROUP))
		return (struct sampled_totals){ take_array(cursor, 1, stride + times), 1, stride };
	uint64_t count = take_word(cursor);
	take_array(cursor, times, 1);
	return (struct sampled_totals){ take_array(cursor, count, stride), count, stride };
}

// Markers in the chain say whose frames follow.
static void take_chain(struct word_cursor *cursor, struct sample *out)
{
	uint64_t length = take_word(cursor);
	const uint64_t *chain = take_array(cursor, length, 1);
	uint64_t owner = out->in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
	for (size_t start = 0, end; chain && start < length; start = end + 1) {
		for (end = start; end < length && chain[end] < PERF_CONTEXT_MAX;)
			end++;
		if (end > start && owner == PERF_CONTEXT_USER) {
			out->chain = chain + start;
			out->chain_length = end - start;
		} else if (end > start && owner == PERF_CONTEXT_KERNEL) {
			out->kernel_chain = chain + start;
			out->kernel_chain_length = end - start;
		}
		owner = end < length ? chain[end] : owner;
	}
}

// Its size is in the first half of a word, and the data starts in the second.
static void take_raw(struct word_cursor *cursor, struct sample *out)
{
	out->raw = cursor->left ? (const uint8_t *)cursor->next + sizeof(uint32_t) : NULL;
	uint64_t size = split(take_word(cursor)).first;
	take_array(cursor, (size + sizeof(uint32_t) - 1) / sizeof(uint64_t), 1);
}

static void skip_branches(struct word_cursor *cursor, uint64_t kinds)
{
	uint64_t count = take_word(cursor);
	take_if(cursor, kinds & PERF_SAMPLE_BRANCH_HW_INDEX);
	take_array(cursor, count, kinds & SAMPLE_BRANCH_COUNTERS ? 4 : 3);
}

static void take_registers(struct word_cursor *cursor, uint64_t mask, struct sample *out)
{
	uint64_t abi = take_word(cursor);
	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	const uint64_t *registers = take_array(cursor, count_bits(mask), 1);
	if (abi & PERF_SAMPLE_REGS_ABI_64) {
		out->registers = registers;
		out->register_mask = mask;
	}
}

static void take_stack(struct word_cursor *cursor, struct sample *out)
{
	uint64_t room = take_word(cursor) / sizeof(uint64_t);
	if (!room)
		return;
	out->stack = (const uint8_t *)take_array(cursor, room, 1);
	uint64_t size = take_word(cursor);
	out->stack_size = MIN(size, room * sizeof(uint64_t));
}

bool decode_sample(const struct perf_event_header *record, const struct perf_event_attr *attr,
		   struct sample *out, struct sampled_totals *totals)
{
	struct word_cursor cursor = open_body(record);
	uint64_t fields = attr->sample_type;
	unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	*out = (struct sample){
		.in_kernel = mode != PERF_RECORD_MISC_USER && mode != PERF_RECORD_MISC_GUEST_USER &&
			     mode != PERF_RECORD_MISC_CPUMODE_UNKNOWN,
		.is_precise = record->misc & PERF_RECORD_MISC_EXACT_IP,
	};
	take_head(&cursor, fields, out);
	if (!(fields & PERF_SAMPLE_PERIOD))
		out->period = attr->freq ? 1 : attr->sample_period;
	*totals = fields & PERF_SAMPLE_READ ? take_totals(&cursor, attr->read_format)
					    : (struct sampled_totals){ 0 };
	if (fields & PERF_SAMPLE_CALLCHAIN)
		take_chain(&cursor, out);
	if (fields & PERF_SAMPLE_RAW)
		take_raw(&cursor, out);
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&cursor, attr->branch_sample_type);
	if (fields & PERF_SAMPLE_REGS_USER)
		take_registers(&cursor, attr->sample_regs_user, out);
	if (fields & PERF_SAMPLE_STACK_USER)
		take_stack(&cursor, out);
	// Every other field comes after these, and none is of use to a sink.
	return !cursor.overran;
}

static bool feed_sample(const struct perf_event_header *record, const struct perf_event_attr *attr,
			const struct sample_sink *sink)
{
	struct sample sample;
	if (!decode_sample(record, attr, &sample, &(struct sampled_totals){ 0 }))
		return false;
	if (sink->on_sample)
		sink->on_sample(sink->context, &sample);
	return true;
}

// Three words hold either a build ID after its size, or a device, an inode and its generation.
static void set_identity(struct sampled_mapping *mapping, const uint64_t *words, uint16_t misc)
{
	enum { BUILD_ID_OFFSET = 4, MAX_BUILD_ID = 20 };
	const uint8_t *bytes = (const uint8_t *)words;
	if (!(misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
		mapping->inode = words[1];
		mapping->generation = words[2];
	} else if (*bytes) {
		mapping->build_id = bytes + BUILD_ID_OFFSET;
		mapping->build_id_size = MIN(*bytes, MAX_BUILD_ID);
	}
}

static bool feed_mapping(const struct perf_event_header *record, const struct sample_sink *sink)
{
	enum { IDENTITY_WORDS = 3 };
	struct word_cursor cursor = open_body(record);
	struct sampled_mapping mapping = { .pid = (pid_t)split(take_word(&cursor)).first };
	mapping.start = take_word(&cursor);
	mapping.size = take_word(&cursor);
	mapping.file_offset = take_word(&cursor);
	bool is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
	if (record->type == PERF_RECORD_MMAP2) {
		const uint64_t *identity = take_array(&cursor, IDENTITY_WORDS, 1);
		uint32_t protection = split(take_word(&cursor)).first;
		is_code &= !protection || protection & PROT_EXEC; // Early kernels left it 0.
		if (identity)
			set_identity(&mapping, identity, record->misc);
	}
	mapping.path = take_string(&cursor);
	if (!cursor.overran && is_code && sink->on_mapping)
		sink->on_mapping(sink->context, &mapping);
	return !cursor.overran;
}

static bool feed_name(const struct perf_event_header *record, const struct sample_sink *sink)
{
	struct word_cursor cursor = open_body(record);
	struct halves thread = split(take_word(&cursor));
	const char *name = take_string(&cursor);
	if (name && sink->on_name)
		sink->on_name(sink->context, (pid_t)thread.first, (pid_t)thread.second,
			      record->misc & PERF_RECORD_MISC_COMM_EXEC);
	return !cursor.overran;
}

static bool feed_task(const struct perf_event_header *record, const struct sample_sink *sink)
{
	struct word_cursor cursor = open_body(record);
	struct halves processes = split(take_word(&cursor)); // Its own, and its parent's.
	pid_t pid = (pid_t)processes.first, tid = (pid_t)split(take_word(&cursor)).first;
	if (cursor.overran)
		return false;
	if (record->type == PERF_RECORD_FORK && sink->on_fork)
		sink->on_fork(sink->context, (pid_t)processes.second, pid, tid);
	if (record->type == PERF_RECORD_EXIT && sink->on_exit)
		sink->on_exit(sink->context, pid, tid);
	return true;
}

static bool feed_loss(const struct perf_event_header *record, const struct sample_sink *sink)
{
	struct word_cursor cursor = open_body(record);
	take_if(&cursor, record->type == PERF_RECORD_LOST); // The event's ID.
	uint64_t count = take_word(&cursor);
	if (!cursor.overran && sink->lost)
		*sink->lost += count;
	return !cursor.overran;
}

bool decode_record(const struct perf_event_header *record, const struct perf_event_attr *attr,
		   const struct sample_sink *sink)
{
	switch (record->type) {
	case PERF_RECORD_SAMPLE:
		return feed_sample(record, attr, sink);
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return feed_mapping(record, sink);
	case PERF_RECORD_COMM:
		return feed_name(record, sink);
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return feed_task(record, sink);
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		return feed_loss(record, sink);
	case PERF_RECORD_THROTTLE:
		if (sink->throttles)
			++*sink->throttles;
		return true;
	default:
		return true;
	}
}
