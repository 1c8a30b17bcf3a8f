#include "counters/record/resolver.h"

#include "arch/frame.h"
#include "base/clock.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "binary/runtime/runtime.h"
#include "counters/record/kallsyms.h"
#include "counters/record/processes.h"
#include "model/incident.h"

#define UNKNOWN "[unknown]"
#define NO_FUNCTION UINT64_MAX
#define FRESH_NS (3 * NS_PER_MS) // An older sample says nothing of where a script is now.

enum { FRAMES_BY_CHANCE = 3 }; // As far as unwinding from the wrong place is likely to get.

struct resolver {
	struct processes processes;
	struct runtimes *runtimes;
	struct map still_here; // A set of the processes that ran earlier, and can still be read.
	const char *debug_dir;
	struct sample_sink next;
	struct kallsyms kallsyms;
	bool is_this_kernel;
	uint64_t kernel_shift; // From where it lay when it was sampled to where it lies now.
	struct mapped_file kernel_file, unknown_file;
	struct stack stack;
};

struct resolver *resolver_new(bool is_live, const char *debug_dir)
{
	struct resolver *resolver = xcalloc(1, sizeof(*resolver));
	resolver->processes.is_live = resolver->is_this_kernel = is_live;
	resolver->runtimes = runtimes_new(&resolver->processes.files);
	resolver->debug_dir = debug_dir;
	resolver->kernel_file.path = "[kernel]";
	resolver->unknown_file.path = UNKNOWN;
	return resolver;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	runtimes_free(resolver->runtimes);
	map_free(&resolver->still_here);
	processes_free(&resolver->processes);
	kallsyms_free(&resolver->kallsyms);
	free(resolver);
}

// perf names the mapping after a symbol, and gives that symbol's address as the offset.
static void place_kernel(struct resolver *resolver, const struct sampled_mapping *mapping,
			 const struct module_id *id)
{
	struct module_id running = kallsyms_build_id();
	if (!id->length || memcmp(id->bytes, running.bytes, sizeof(id->bytes)) != 0)
		return;
	uint64_t now = kallsyms_lookup(&resolver->kallsyms, mapping->path + strlen(KERNEL_MAPPING));
	resolver->is_this_kernel = now && mapping->file_offset;
	resolver->kernel_shift = now - mapping->file_offset;
}

// The C library lies at a random address, so another process with that ID would not have it there.
static bool is_still_here(const struct sampled_mapping *mapping)
{
	AUTO_MAPS maps_vec maps = maps_read(mapping->pid);
	const struct maps_entry *entry = maps_find(&maps, mapping->start);
	return entry && entry->start == mapping->start && strcmp(entry->path, mapping->path) == 0;
}

static void on_mapping(void *context, const struct sampled_mapping *mapping)
{
	struct resolver *resolver = context;
	struct module_id id = { 0 };
	if (mapping->build_id) {
		id.length = MIN(mapping->build_id_size, sizeof(id.bytes));
		memcpy(id.bytes, mapping->build_id, id.length);
	}
	if (text_starts_with(mapping->path, KERNEL_MAPPING))
		place_kernel(resolver, mapping, &id);
	else if (mapping->pid >= 0)
		space_map(processes_space(&resolver->processes, mapping->pid), mapping->start,
			  mapping->size, mapping->file_offset, mapping->path, &id);
	if (!resolver->processes.is_live && system_is_libc(mapping->path) && is_still_here(mapping))
		*map_at(&resolver->still_here, mapping->pid) = true;
}

static void on_fork(void *context, pid_t parent, pid_t pid, pid_t tid)
{
	processes_fork(&((struct resolver *)context)->processes, parent, pid, tid);
}

static void on_name(void *context, pid_t pid, pid_t tid, bool by_exec)
{
	struct resolver *resolver = context;
	if (by_exec)
		processes_exec(&resolver->processes, pid);
	else
		processes_add_thread(&resolver->processes, pid, tid);
}

static void on_thread_exit(void *context, pid_t pid, pid_t tid)
{
	struct resolver *resolver = context;
	processes_end_thread(&resolver->processes, pid, tid);
	if (resolver->next.on_exit)
		resolver->next.on_exit(resolver->next.context, pid, tid);
}

static void pass_sample(void *context, const struct sample *sample)
{
	const struct sample_sink *next = &((struct resolver *)context)->next;
	if (next->on_sample)
		next->on_sample(next->context, sample);
}

struct sample_sink resolver_sink(struct resolver *resolver, struct sample_sink next)
{
	resolver->next = next;
	return (struct sample_sink){ .context = resolver,
				     .on_sample = pass_sample,
				     .on_mapping = on_mapping,
				     .on_fork = on_fork,
				     .on_name = on_name,
				     .on_exit = on_thread_exit,
				     .lost = next.lost,
				     .throttles = next.throttles };
}

static const struct symtab *names_of(const struct resolver *resolver, struct mapped_file *file)
{
	if (!file->names)
		file->names = symtab_load(file->image, resolver->debug_dir);
	return file->names;
}

static bool is_same_function(const struct stack_frame *a, const struct stack_frame *b)
{
	return a->file == b->file && a->function == b->function;
}

// Where there are no unwind rules, the unwinder takes each address for a function of its own.
static void find_function(struct resolver *resolver, struct stack_frame *frame)
{
	uint64_t size;
	if (frame->function == frame->address && frame->file->image &&
	    !functions_find(&frame->file->functions, frame->address) &&
	    !symtab_cover(names_of(resolver, frame->file), frame->address, &frame->function, &size))
		frame->function = NO_FUNCTION;
}

// Makes room for leaves, at the cost of the outermost frames if need be.
static void open_leaves(struct stack *stack, size_t count)
{
	size_t kept = MIN(stack->count, MOST_STACK_FRAMES - count);
	stack->is_whole &= kept == stack->count;
	memmove(stack->frames + count, stack->frames, kept * sizeof(*stack->frames));
	stack->count = count + kept;
}

// A precise sample's address is a little older than its registers, and may lie across a call or a
// return from them.
static void place_leaf(struct resolver *resolver, struct space *space, uint64_t address)
{
	struct stack *stack = &resolver->stack;
	struct stack_frame leaf = { &resolver->unknown_file };
	if (stack_has_script(stack))
		return;
	if (unwind_frame_at(space, address, &leaf))
		find_function(resolver, &leaf);
	if (!stack->count || !is_same_function(&leaf, &stack->frames[0])) {
		if (stack->count > 1 && is_same_function(&leaf, &stack->frames[1]))
			memmove(stack->frames, stack->frames + 1, --stack->count * sizeof(leaf));
		else
			open_leaves(stack, 1);
	}
	stack->frames[0] = leaf;
}

static struct stack_frame kernel_frame(struct resolver *resolver, uint64_t address)
{
	// Modules are placed apart from the kernel, and anew at each boot.
	enum { KERNEL_SIZE = 1 << 26 };
	struct stack_frame frame = { &resolver->kernel_file };
	if (!resolver->is_this_kernel ||
	    !kallsyms_find(&resolver->kallsyms, address + resolver->kernel_shift, &frame.function,
			   &frame.address) ||
	    (resolver->kernel_shift && frame.address > KERNEL_SIZE))
		return (struct stack_frame){ &resolver->kernel_file, NO_FUNCTION };
	return frame;
}

static void add_kernel_frames(struct resolver *resolver, const struct sample *sample)
{
	struct stack_frame frames[MOST_STACK_FRAMES / 2];
	frames[0] = kernel_frame(resolver, sample->address);
	size_t count = 1;
	for (size_t i = 1; i < sample->kernel_chain_length && count < LENGTH(frames); i++) {
		frames[count] = kernel_frame(resolver, sample->kernel_chain[i] - 1);
		// A run of unknown frames is kept as one.
		if (frames[count].function != NO_FUNCTION ||
		    frames[count - 1].function != NO_FUNCTION)
			count++;
	}
	open_leaves(&resolver->stack, count);
	memcpy(resolver->stack.frames, frames, count * sizeof(*frames));
}

static struct runtime_sample describe(const struct resolver *resolver, const struct sample *sample)
{
	bool is_live = resolver->processes.is_live;
	struct runtime_sample out = {
		is_live || map_get(&resolver->still_here, sample->pid) ? sample->pid : 0,
		sample->tid,
		sample->time_ns,
		is_live && clock_now_ns() - sample->time_ns < FRESH_NS ? THREAD_RUNS_ON
								       : THREAD_HAS_MOVED_ON,
		.memory = { .copy = sample->stack, .copy_size = sample->stack_size },
		.chain = sample->chain,
		.chain_length = sample->chain_length,
	};
	if (sample->registers && sample->stack_size)
		out.registers = arch_registers_from_perf(sample->registers, sample->register_mask);
	return out;
}

static void unwind_sample(struct resolver *resolver, struct space *space,
			  const struct sample *sample, struct stack *out)
{
	struct runtime_sample described = describe(resolver, sample);
	if (described.registers.known && sample->interrupted_at &&
	    sample->interrupted_at != described.registers.values[ARCH_REG_PC]) {
		struct runtime_sample at_interrupt = described;
		arch_set_register(&at_interrupt.registers, ARCH_REG_PC, sample->interrupted_at);
		runtimes_unwind(resolver->runtimes, space, &at_interrupt, out);
		// A copy that ends too soon leaves even the right attempt unfinished.
		if (out->is_whole || out->count > FRAMES_BY_CHANCE)
			return;
	}
	// Recent kernels take all of the registers from PEBS.
	runtimes_unwind(resolver->runtimes, space, &described, out);
	// Only a thread of the kernel's has no frames of its own.
	out->is_whole &= described.registers.known || out->count || sample->in_kernel;
}

bool resolver_is_urgent(const struct resolver *resolver)
{
	return clock_now_ns() - runtimes_last_read_ns(resolver->runtimes) < NS_PER_S;
}

const struct stack *resolver_unwind(struct resolver *resolver, const struct sample *sample)
{
	struct space *space = processes_space(&resolver->processes, sample->pid);
	struct stack *stack = &resolver->stack;
	unwind_sample(resolver, space, sample, stack);
	for (size_t i = 0; i < stack->count; i++)
		find_function(resolver, &stack->frames[i]);
	if (sample->in_kernel)
		add_kernel_frames(resolver, sample);
	else
		place_leaf(resolver, space, sample->address);
	return stack;
}

char *resolver_name(struct resolver *resolver, const struct stack_frame *frame)
{
	if (frame->name)
		return xstrdup(frame->name);
	if (frame->function != NO_FUNCTION && frame->file == &resolver->kernel_file)
		return kallsyms_name(&resolver->kallsyms, frame->function);
	if (frame->function == NO_FUNCTION || !frame->file->image)
		return xstrdup(UNKNOWN);
	return symtab_name(names_of(resolver, frame->file), frame->function);
}

char *resolver_label(struct resolver *resolver, const struct stack_frame *frame)
{
	AUTO_FREE char *name = resolver_name(resolver, frame);
	struct frame_module module = { frame->file->path };
	struct frame named = { .function = frame->function, .name = name };
	return call_tree_label(&(struct call_tree){ { &module, 1 }, { &named, 1 } }, 0);
}

uint64_t resolver_function_size(struct resolver *resolver, const struct stack_frame *frame)
{
	if (frame->function == NO_FUNCTION || !frame->file->image)
		return 0;
	const struct function *function = functions_find(&frame->file->functions, frame->function);
	uint64_t start, size = function ? function->size : 0;
	if (!function)
		symtab_cover(names_of(resolver, frame->file), frame->function, &start, &size);
	return size;
}
