#include "pmu/generic.h"

#include "base/text.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

enum { MAX_SYNONYMS = 6 };
typedef const char *const synonyms[MAX_SYNONYMS]; // The usual one is first.

static const struct {
	uint32_t type, config;
	synonyms names;
} plain_events[] = {
	{ HARDWARE(CPU_CYCLES), { "cycles", "cpu-cycles" } },
	{ HARDWARE(INSTRUCTIONS), { "instructions" } },
	{ HARDWARE(CACHE_REFERENCES), { "cache-references" } },
	{ HARDWARE(CACHE_MISSES), { "cache-misses" } },
	{ HARDWARE(BRANCH_INSTRUCTIONS), { "branches", "branch-instructions" } },
	{ HARDWARE(BRANCH_MISSES), { "branch-misses" } },
	{ HARDWARE(BUS_CYCLES), { "bus-cycles" } },
	{ HARDWARE(STALLED_CYCLES_FRONTEND),
	  { "stalled-cycles-frontend", "idle-cycles-frontend" } },
	{ HARDWARE(STALLED_CYCLES_BACKEND), { "stalled-cycles-backend", "idle-cycles-backend" } },
	{ HARDWARE(REF_CPU_CYCLES), { "ref-cycles" } },
	{ SOFTWARE(CPU_CLOCK), { "cpu-clock" } },
	{ SOFTWARE(TASK_CLOCK), { "task-clock" } },
	{ SOFTWARE(PAGE_FAULTS), { "page-faults", "faults" } },
	{ SOFTWARE(CONTEXT_SWITCHES), { "context-switches", "cs" } },
	{ SOFTWARE(CPU_MIGRATIONS), { "cpu-migrations", "migrations" } },
	{ SOFTWARE(PAGE_FAULTS_MIN), { "minor-faults" } },
	{ SOFTWARE(PAGE_FAULTS_MAJ), { "major-faults" } },
	{ SOFTWARE(ALIGNMENT_FAULTS), { "alignment-faults" } },
	{ SOFTWARE(EMULATION_FAULTS), { "emulation-faults" } },
	{ SOFTWARE(DUMMY), { "dummy" } },
	{ SOFTWARE(CGROUP_SWITCHES), { "cgroup-switches" } },
};

static const char *const times[TIME_NONE] = { "duration_time", "user_time", "system_time" };

// These three are in the order of the kernel's numbers.
static synonyms caches[] = {
	{ "L1-dcache", "l1-d", "l1d", "L1-data" },
	{ "L1-icache", "l1-i", "l1i", "L1-instruction" },
	{ "LLC", "L2" },
	{ "dTLB", "d-tlb", "Data-TLB" },
	{ "iTLB", "i-tlb", "Instruction-TLB" },
	{ "branch", "bpu", "btb", "bpc" },
	{ "node" },
};
static synonyms operations[] = {
	{ "loads", "load", "read" },
	{ "stores", "store", "write" },
	{ "prefetches", "prefetch", "speculative-read", "speculative-load" },
};
static synonyms results[] = {
	{ "refs", "Reference", "ops", "access" },
	{ "misses", "miss" },
};

// Which row has the words that *rest begins with, or -1. Moves past them.
static int take_word(const char **rest, synonyms *rows, size_t count)
{
	for (size_t row = 0; row < count; row++) {
		for (const char *const *word = rows[row]; *word; word++) {
			size_t length = strlen(*word);
			if (strncasecmp(*rest, *word, length) != 0)
				continue;
			const char *end = *rest + length;
			if (!*end || (*end == '-' && end[1])) {
				*rest = *end ? end + 1 : end;
				return (int)row;
			}
		}
	}
	return -1;
}

static bool can_happen(size_t cache, size_t operation)
{
	if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
		return operation == PERF_COUNT_HW_CACHE_OP_READ;
	return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

static bool encode_cache(const char *name, struct event_code *out)
{
	int cache = take_word(&name, caches, LENGTH(caches));
	int operation = take_word(&name, operations, LENGTH(operations));
	int result = take_word(&name, results, LENGTH(results));
	if (cache < 0 || *name || (operation < 0 && result < 0))
		return false;
	operation = MAX(operation, 0);
	if (!can_happen(cache, operation))
		return false;
	uint64_t config = cache | operation << 8 | MAX(result, 0) << 16;
	*out = (struct event_code){ PERF_TYPE_HW_CACHE, { config }, .scale = 1 };
	return true;
}

bool generic_encode(const char *name, struct event_code *out)
{
	for (size_t i = 0; i < LENGTH(plain_events); i++) {
		if (TEXT_INDEX_ANY_CASE(name, plain_events[i].names) >= 0) {
			*out = (struct event_code){ plain_events[i].type,
						    { plain_events[i].config },
						    1 };
			return true;
		}
	}
	return encode_cache(name, out);
}

const char *generic_name(uint32_t type, uint64_t config)
{
	for (size_t i = 0; i < LENGTH(plain_events); i++)
		if (plain_events[i].type == type && plain_events[i].config == config)
			return plain_events[i].names[0];
	return NULL;
}

enum generic_time generic_time_named(const char *name)
{
	int time = TEXT_INDEX(name, times);
	return time < 0 ? TIME_NONE : time;
}

void generic_list(string_vec *names)
{
	for (size_t i = 0; i < LENGTH(times); i++)
		vec_push(names, xstrdup(times[i]));
	for (size_t i = 0; i < LENGTH(plain_events); i++)
		vec_push(names, xstrdup(plain_events[i].names[0]));
	for (size_t cache = 0; cache < LENGTH(caches); cache++) {
		for (size_t i = 0; i < LENGTH(operations); i++) {
			if (!can_happen(cache, i))
				continue;
			vec_push(names, xasprintf("%s-%s", caches[cache][0], operations[i][0]));
			vec_push(names,
				 xasprintf("%s-%s-misses", caches[cache][0], operations[i][1]));
		}
	}
}
