// Records laid out by hand, after perf_event_open(2).
#include "base/macros.h"
#include "pmu/decode.h"
#include "unit.h"

#include <sys/mman.h>

#define PAIR(first, second) ((uint64_t)(second) << 32 | (first))
#define WORDS(...) ((uint64_t[]){ __VA_ARGS__ })
#define RECORD(type, misc, ...) \
	((struct record){ { type, misc, 8 + sizeof(WORDS(__VA_ARGS__)) }, { __VA_ARGS__ } })
#define PATH_A 0x612f // "/a"

struct record {
	struct perf_event_header header;
	uint64_t words[32];
};

static const struct perf_event_attr with_everything = {
	.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
		       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ |
		       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK |
		       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
	.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED,
	.sample_regs_user = 0x180,
	.sample_id_all = true,
};

static struct record full_sample(void)
{
	return RECORD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_EXACT_IP, 77,
		      0xf00, PAIR(10, 11), 5000, 3, 999, // ID, address, thread, time, CPU, period.
		      2, 123, 40, 77, 50, 78,		 // Two counts, after the time enabled.
		      5, PERF_CONTEXT_KERNEL, 0xf00, PERF_CONTEXT_USER, 0x400, 0x500, // The chain.
		      PAIR(12, 0), 0,			      // Twelve raw bytes.
		      1, 0xa, 0xb, 0,			      // One branch.
		      PERF_SAMPLE_REGS_ABI_64, 0x7000, 0x400, // Two registers.
		      16, 0xaa, 0xbb, 8); // Room for 16 bytes of stack, of which 8 are used.
}

static void every_field_of_a_sample_is_found(void **state)
{
	struct record record = full_sample();
	struct sample sample;
	struct sampled_totals totals;
	require(decode_sample(&record.header, &with_everything, &sample, &totals));
	assert_true(sample.pid == 10 && sample.tid == 11 && sample.time_ns == 5000);
	assert_true(sample.address == 0xf00 && sample.period == 999);
	assert_true(sample.in_kernel && sample.is_precise);
	assert_true(totals.count == 2 && totals.first[0] == 40 &&
		    totals.first[totals.stride] == 50);
	assert_true(sample.kernel_chain_length == 1 && sample.kernel_chain[0] == 0xf00);
	assert_true(sample.chain_length == 2 && sample.chain[0] == 0x400);
	assert_true(sample.register_mask == 0x180 && sample.registers[0] == 0x7000);
	assert_true(sample.stack_size == 8 && sample.stack[0] == 0xaa);
}

static void a_sample_cut_anywhere_is_refused(void **state)
{
	struct record record = full_sample();
	while ((record.header.size -= 8) >= sizeof(record.header))
		assert_false(decode_record(&record.header, &with_everything,
					   &(struct sample_sink){ 0 }));
}

static void a_length_that_would_wrap_is_refused(void **state)
{
	struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_CALLCHAIN };
	struct record record = RECORD(PERF_RECORD_SAMPLE, 0, (UINT64_C(1) << 61) + 1, 0x400);
	assert_false(decode_record(&record.header, &attr, &(struct sample_sink){ 0 }));
}

static void a_fixed_period_comes_from_the_event(void **state)
{
	struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_IP, .sample_period = 4001 };
	struct record record = RECORD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, 0x400);
	struct sample sample;
	require(decode_sample(&record.header, &attr, &sample, &(struct sampled_totals){ 0 }));
	assert_true(sample.period == 4001 && !sample.in_kernel);
}

static void other_records_are_stamped_at_their_end(void **state)
{
	struct record record =
		RECORD(PERF_RECORD_COMM, 0, PAIR(10, 11), 'a', PAIR(10, 11), 6000, 3, 78);
	struct record_stamp stamp;
	require(decode_stamp(&record.header, &with_everything, &stamp));
	assert_true(stamp.time_ns == 6000 && stamp.id == 78);
}

static void keep_mapping(void *context, const struct sampled_mapping *mapping)
{
	*(struct sampled_mapping *)context = *mapping;
}

static struct record mapping_of(uint32_t protection, uint64_t path)
{
	return RECORD(PERF_RECORD_MMAP2, 0, PAIR(10, 11), 0x1000, 0x2000, 0x3000, PAIR(8, 1), 42, 7,
		      PAIR(protection, MAP_PRIVATE), path);
}

static void only_code_with_a_whole_path_is_mapped(void **state)
{
	struct sampled_mapping seen = { 0 };
	struct sample_sink sink = { &seen, .on_mapping = keep_mapping };
	struct perf_event_attr attr = { 0 };
	struct record data = mapping_of(PROT_READ, PATH_A), code = mapping_of(PROT_EXEC, PATH_A);
	struct record endless = mapping_of(PROT_EXEC, UINT64_MAX);
	assert_true(decode_record(&data.header, &attr, &sink));
	assert_false(decode_record(&endless.header, &attr, &sink));
	assert_null(seen.path);
	assert_true(decode_record(&code.header, &attr, &sink));
	assert_string_equal(seen.path, "/a");
	assert_true(seen.start == 0x1000 && seen.size == 0x2000 && seen.file_offset == 0x3000);
	assert_true(seen.pid == 10 && seen.inode == 42 && seen.generation == 7);
}

static void both_kinds_of_loss_are_counted(void **state)
{
	uint64_t lost = 0;
	struct sample_sink sink = { .lost = &lost };
	struct record records[] = { RECORD(PERF_RECORD_LOST, 0, 77, 30),
				    RECORD(PERF_RECORD_LOST_SAMPLES, 0, 4) };
	for (size_t i = 0; i < LENGTH(records); i++)
		assert_true(
			decode_record(&records[i].header, &(struct perf_event_attr){ 0 }, &sink));
	assert_int_equal(lost, 34);
}

RUN_TESTS(TEST(every_field_of_a_sample_is_found), TEST(a_sample_cut_anywhere_is_refused),
	  TEST(a_length_that_would_wrap_is_refused), TEST(a_fixed_period_comes_from_the_event),
	  TEST(other_records_are_stamped_at_their_end), TEST(only_code_with_a_whole_path_is_mapped),
	  TEST(both_kinds_of_loss_are_counted))
