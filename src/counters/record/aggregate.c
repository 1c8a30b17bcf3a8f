#include "counters/record/aggregate.h"

#include "base/text.h"

void aggregate_free(struct aggregate *aggregate)
{
	map_free(&aggregate->modules);
	map_free(&aggregate->functions);
	map_free(&aggregate->calls);
	map_free(&aggregate->instructions);
	vec_free(&aggregate->last_sample);
}

static uint32_t module_of(struct aggregate *aggregate, const struct mapped_file *file)
{
	return map_intern(&aggregate->modules, (uintptr_t)file,
			  &aggregate->recording->names.modules, { xstrdup(file->path), file->id });
}

// It is named at once, since its file may be gone by the time of the report.
static uint32_t function_of(struct aggregate *aggregate, struct resolver *resolver,
			    const struct stack_frame *frame)
{
	struct recording *recording = aggregate->recording;
	uint64_t *known = map_at(&aggregate->functions,
				 hash_mix(hash_mix(0, (uintptr_t)frame->file), frame->function));
	if (!*known) {
		vec_push(&recording->names.frames, { .parent = NO_FRAME,
						     .module = module_of(aggregate, frame->file),
						     .function = frame->function,
						     .address = frame->function,
						     .name = resolver_name(resolver, frame) });
		vec_push(&recording->functions, { resolver_function_size(resolver, frame) });
		vec_push(&aggregate->last_sample, 0);
		*known = recording->functions.count;
	}
	return *known - 1;
}

// NO_FRAME if it is new and there is no room. There is always room for a root.
static int32_t call_of(struct aggregate *aggregate, int32_t parent, uint32_t function)
{
	struct recording *recording = aggregate->recording;
	uint64_t key = (uint64_t)(parent + 1) << 32 | function;
	uint64_t known = map_get(&aggregate->calls, key);
	if (!known && (parent == NO_FRAME || recording->calls.count < MOST_CALLS)) {
		vec_push(&recording->calls, { parent, function });
		known = *map_at(&aggregate->calls, key) = recording->calls.count;
	}
	return (int32_t)known - 1;
}

static void add_instruction(struct aggregate *aggregate, uint32_t function, uint64_t address,
			    struct hits hit)
{
	struct recording *recording = aggregate->recording;
	uint64_t key = hash_mix(hash_mix(1, function), address);
	uint64_t known = map_get(&aggregate->instructions, key);
	if (!known) {
		if (recording->instructions.count == MOST_INSTRUCTIONS)
			return;
		vec_push(&recording->instructions, { address, function });
		known = *map_at(&aggregate->instructions, key) = recording->instructions.count;
	}
	hits_add(&recording->instructions.items[known - 1].self, hit);
	recording->instructions.items[known - 1].is_stored = false;
}

void aggregate_add(struct aggregate *aggregate, struct resolver *resolver,
		   const struct sample *sample)
{
	struct recording *recording = aggregate->recording;
	const struct stack *stack = resolver_unwind(resolver, sample);
	struct hits hit = { 1, MAX(sample->period, 1) };
	hits_add(&recording->all, hit);
	aggregate->precise_samples += sample->is_precise;

	int32_t call = NO_FRAME;
	uint32_t function = 0;
	bool fits = true;
	for (size_t i = stack->count; i--;) {
		function = function_of(aggregate, resolver, &stack->frames[i]);
		// A recursive function counts once in its total.
		if (aggregate->last_sample.items[function] != recording->all.samples)
			hits_add(&recording->functions.items[function].total, hit);
		aggregate->last_sample.items[function] = recording->all.samples;
		recording->functions.items[function].is_stored = false;
		if (fits)
			call = call_of(aggregate, call, function);
		fits = call != NO_FRAME;
	}
	if (!fits)
		call = call_of(aggregate, NO_FRAME, function);
	recording->cut_stacks += !fits || !stack->is_whole;
	hits_add(&recording->calls.items[call].self, hit);
	recording->calls.items[call].is_stored = false;
	hits_add(&recording->functions.items[function].self, hit);
	add_instruction(aggregate, function, stack->frames[0].address, hit);
}

enum skid aggregate_skid(const struct aggregate *aggregate)
{
	const struct recording *it = aggregate->recording;
	// A breakpoint traps before its instruction, and a watchpoint after.
	if (text_starts_with(it->event, "mem:"))
		return strstr(it->event, ":x") ? SKID_NONE : SKID_CONSTANT;
	if (strstr(it->event, "cpu-clock") || strstr(it->event, "task-clock"))
		return SKID_TIMER;
	if (it->source == SOURCE_SOFTWARE)
		return SKID_NONE;
	// Some drivers accept any precision and give none, so the samples decide.
	if (it->all.samples ? 2 * aggregate->precise_samples > it->all.samples : it->precision >= 2)
		return SKID_NONE;
	return it->precision == 1 ? SKID_CONSTANT : SKID_ARBITRARY;
}
