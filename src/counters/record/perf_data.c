#include "counters/record/perf_data.h"

#include "base/text.h"
#include "counters/record/aggregate.h"
#include "counters/record/perf_order.h"
#include "pmu/decode.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

struct perf_reader {
	struct perf_header header;
	struct perf_order order;
	struct resolver *resolver;
	struct sample_sink sink, to_resolver;
	VEC(struct aggregate) aggregates; // For each event.
	struct aggregate *current;	  // That of the record being decoded.
	int64_t first_ns, last_ns;	  // Of the samples.
	int64_t written_ns;		  // Since 1970.
};

static void on_sample(void *context, const struct sample *sample)
{
	struct perf_reader *reader = context;
	struct sample usable = *sample;
	if (reader->header.architecture && strcmp(reader->header.architecture, ARCH_UNAME) != 0)
		usable.registers = NULL;
	aggregate_add(reader->current, reader->resolver, &usable);
	reader->first_ns = reader->first_ns ?: MAX(sample->time_ns, 0);
	reader->last_ns = MAX(reader->last_ns, sample->time_ns);
}

static int64_t timespec_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

// A piped recording has no build IDs. The file here then counts as the one that was mapped if it
// has the same inode, and has not changed since.
static bool identify_by_inode(const struct perf_reader *reader,
			      const struct sampled_mapping *mapping, struct module_id *id)
{
	struct stat status;
	AUTO(image_free) struct image *image = NULL;
	if (!mapping->inode || stat(mapping->path, &status) < 0 ||
	    status.st_ino != mapping->inode || timespec_ns(status.st_ctim) > reader->written_ns ||
	    error_discard(image_open(mapping->path, &image)))
		return false;
	long generation = 0;
	*id = image->id;
	return !mapping->generation || ioctl(image->fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)mapping->generation;
}

static void on_mapping(void *context, const struct sampled_mapping *mapping)
{
	struct perf_reader *reader = context;
	struct sampled_mapping identified = *mapping;
	struct module_id found;
	const struct module_id *id = perf_header_build(
		&reader->header,
		text_starts_with(mapping->path, KERNEL_MAPPING) ? KERNEL_MAPPING : mapping->path);
	if (!id && identify_by_inode(reader, mapping, &found))
		id = &found;
	if (id && !mapping->build_id) {
		identified.build_id = id->bytes;
		identified.build_id_size = id->length;
	}
	reader->to_resolver.on_mapping(reader->to_resolver.context, &identified);
}

static struct error *deliver(void *context, const struct perf_event_header *record, unsigned event)
{
	struct perf_reader *reader = context;
	reader->current = &reader->aggregates.items[event];
	reader->to_resolver.lost = &reader->current->recording->lost;
	reader->to_resolver.throttles = &reader->current->recording->throttles;
	bool is_mapping = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
	const struct sample_sink *sink = is_mapping ? &reader->sink : &reader->to_resolver;
	if (!decode_record(record, &reader->header.events.items[event].attr, sink))
		return perf_file_damaged(reader->order.file, "a record does not fit its event");
	return NULL;
}

static void catch_up_with_events(struct perf_reader *reader)
{
	while (reader->aggregates.count < reader->header.events.count)
		vec_push(&reader->aggregates, { recording_new() });
}

static struct error *accept_record(struct perf_reader *reader, struct perf_record record)
{
	const struct perf_header *header = &reader->header;
	if (record.bytes->type == PERF_OWN_FINISHED_ROUND)
		return perf_order_end_round(&reader->order);
	if (!header->events.count)
		return perf_file_damaged(reader->order.file, "it lists no events");
	catch_up_with_events(reader);
	// Some records that perf makes up have no stamp. If one is damaged, decoding will say so.
	struct record_stamp stamp = { 0 };
	decode_stamp(record.bytes, &header->events.items[0].attr, &stamp);
	uint64_t number = header->events.count == 1 ? 1 : map_get(&header->event_of_id, stamp.id);
	if (!number && stamp.id && record.bytes->type == PERF_RECORD_SAMPLE)
		return perf_file_damaged(reader->order.file,
					 "a sample is of no event that it lists");
	unsigned event = number ? number - 1 : 0;
	if (event && !decode_stamp(record.bytes, &header->events.items[event].attr, &stamp))
		stamp.time_ns = 0;
	// At its end, perf repeats the sum of the losses that the kernel has told of.
	if (record.bytes->type == PERF_RECORD_LOST_SAMPLES && stamp.time_ns <= 0)
		return NULL;
	return perf_order_add(&reader->order, record, event, stamp.time_ns);
}

static void describe(const struct perf_reader *reader, const struct perf_file_event *event,
		     struct aggregate *aggregate)
{
	const struct perf_event_attr *attr = &event->attr;
	struct recording *it = aggregate->recording;
	bool is_software = attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT ||
			   attr->type == PERF_TYPE_BREAKPOINT;
	it->command = reader->header.command ? text_printable(reader->header.command) : NULL;
	it->event = perf_header_event_name(event);
	it->source = is_software ? SOURCE_SOFTWARE : SOURCE_HARDWARE;
	it->precision = attr->precise_ip;
	it->frequency_hz = attr->freq ? attr->sample_freq : 0;
	it->period = attr->freq ? 0 : attr->sample_period;
	it->covers_kernel = !attr->exclude_kernel;
	it->has_stacks = attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER);
	it->elapsed_ns = reader->first_ns ? reader->last_ns - reader->first_ns : -1;
	it->finished = true;
	it->skid = aggregate_skid(aggregate);
}

static void hand_over(struct perf_reader *reader, recording_vec *out)
{
	catch_up_with_events(reader);
	bool has_samples = false;
	VEC_EACH(aggregate, &reader->aggregates)
		has_samples |= aggregate->recording->all.samples > 0;
	for (size_t i = 0; i < reader->aggregates.count; i++) {
		struct aggregate *aggregate = &reader->aggregates.items[i];
		if (aggregate->recording->all.samples || aggregate->recording->lost ||
		    (!has_samples && i == 0)) {
			describe(reader, &reader->header.events.items[i], aggregate);
			vec_push(out, take(&aggregate->recording));
		}
	}
}

static void reader_free(struct perf_reader *reader)
{
	VEC_EACH(aggregate, &reader->aggregates) {
		if (aggregate->recording)
			recording_free(aggregate->recording);
		aggregate_free(aggregate);
	}
	vec_free(&reader->aggregates);
	resolver_free(reader->resolver);
	perf_order_free(&reader->order);
	perf_header_free(&reader->header);
}

static struct error *read_records(struct perf_reader *reader, struct perf_file *file)
{
	for (;;) {
		struct perf_record record;
		struct error *err = perf_file_next(file, &record);
		if (err)
			return err;
		if (!record.bytes)
			return perf_order_finish(&reader->order);
		err = accept_record(reader, record);
		if (err)
			return err;
	}
}

struct error *perf_data_read(FILE *in, const char *name, const char *debug_dir, recording_vec *out)
{
	CLEANUP(reader_free)
	struct perf_reader reader = {
		.resolver = resolver_new(false, debug_dir),
		.written_ns = INT64_MAX,
	};
	AUTO(perf_file_close) struct perf_file *file = NULL;
	struct error *err = perf_file_open(in, name, &reader.header, &file);
	if (err)
		return err;
	struct stat status;
	if (fstat(fileno(in), &status) == 0 && S_ISREG(status.st_mode))
		reader.written_ns = timespec_ns(status.st_mtim);
	reader.order = (struct perf_order){ file, deliver, &reader };
	reader.sink = (struct sample_sink){ &reader, .on_mapping = on_mapping };
	reader.to_resolver =
		resolver_sink(reader.resolver, (struct sample_sink){ &reader, on_sample });
	err = read_records(&reader, file);
	if (!err)
		hand_over(&reader, out);
	return err;
}
