// CRuby: which versions can be read, and where a process keeps its VM. Since 3.3 that is not
// exported, so it is found from the code of functions that are.
#include "arch/code.h"
#include "base/proc.h"
#include "base/text.h"
#include "binary/runtime/ruby/frames.h"
#include "binary/runtime/ruby/objects.h"
#include "binary/runtime/ruby/threads.h"

#include <errno.h>

#define GVL_OF_3_1 .gvl_owner = 0, .gvl_size = 176
#define THREADS_OF_3_3                                                                        \
	.thread_context = 48, .thread_native = 40, .native_tid = 24, .thread_queue_node = 72, \
	.gvl_owner = 40, .gvl_size = 80

static const struct ruby_layout layouts[] = {
	{ "3.1.", .has_length_in_flags = true, GVL_OF_3_1, .thread_context = 40, .native_tid = 88,
	  .thread_queue_node = 104, .thread_awaited_mutex = 264, .data_type = 16, .frame_size = 64,
	  .body_lines = 120, .body_local_iseq = 176, .class_names = CLASS_NAMES_IN_TABLE,
	  .singleton_flag = 1 << 12 },
	{ "3.2.", GVL_OF_3_1, .thread_context = 48, .thread_native = 40, .native_tid = 16,
	  .thread_queue_node = 56, .thread_awaited_mutex = 216, .data_type = 16, .frame_size = 64,
	  .body_lines = 112, .body_local_iseq = 168, .class_names = CLASS_NAMES_BY_SHAPE,
	  .singleton_flag = 1 << 12 },
	{ "3.3.", THREADS_OF_3_3, .thread_awaited_mutex = 344, .data_type = 16, .frame_size = 56,
	  .body_lines = 112, .body_local_iseq = 168, .class_names = CLASS_NAMES_IN_FIELDS,
	  .class_path = 152, .class_attached = 128, .singleton_flag = 1 << 12 },
	{ "3.4.", THREADS_OF_3_3, .thread_awaited_mutex = 344, .data_type = 16, .frame_size = 56,
	  .body_lines = 112, .body_local_iseq = 168, .class_names = CLASS_NAMES_IN_FIELDS,
	  .class_path = 152, .class_attached = 128, .singleton_flag = 1 << 13 },
	{ "4.0.", THREADS_OF_3_3, .thread_awaited_mutex = 352, .has_thread_in_mutex = true,
	  .data_type = 24, .frame_size = 56, .body_lines = 112, .body_local_iseq = 176,
	  .class_names = CLASS_NAMES_IN_FIELDS, .class_path = 152, .class_attached = 136,
	  .singleton_flag = 1 << 13 },
};

static bool recognises(const struct image *image)
{
	return image_export(image, "ruby_vm_at_exit") && image_export(image, "ruby_version");
}

// The result is the caller's, and is empty if there is no such export.
static arch_instruction_vec decode_export(const struct runtime *runtime, const char *name)
{
	const struct mapped_file *module = runtime->module;
	uint64_t address = image_export(module->image, name);
	const struct function *function = functions_find(&module->functions, address);
	size_t available;
	const uint8_t *code = image_bytes(module->image, address, &available);
	arch_instruction_vec instructions = { 0 };
	if (function && code)
		arch_decode_function(
			&(struct arch_function){ code, address, MIN(function->size, available) },
			&instructions);
	return instructions;
}

// Offers the address of each variable that the function uses, until one is accepted.
static bool find_variable(struct ruby *ruby, const char *function,
			  bool (*accept)(struct ruby *ruby, uint64_t variable))
{
	AUTO_VEC arch_instruction_vec instructions = decode_export(ruby->runtime, function);
	VEC_EACH(instruction, &instructions) {
		if (instruction->kind != ARCH_PLAIN || !instruction->target)
			continue;
		uint64_t address = instruction->target + ruby->runtime->bias;
		// It may be reached through the global offset table.
		uint64_t candidates[] = { address, peek_u64(ruby->memory, address) };
		for (size_t i = 0; i < LENGTH(candidates); i++) {
			ruby->memory->has_failed = false;
			if (accept(ruby, candidates[i]) && !ruby->memory->has_failed)
				return true;
		}
	}
	return false;
}

static uint64_t main_thread(const struct ruby *ruby)
{
	return peek_u64(ruby->memory, ruby->vm + VM_MAIN_THREAD);
}

static bool accept_vm(struct ruby *ruby, uint64_t variable)
{
	ruby->vm = peek_u64(ruby->memory, variable);
	return peek_u64(ruby->memory, main_thread(ruby) + THREAD_VM) == ruby->vm;
}

// The variable is the table of all symbols, which the array of IDs follows.
static bool accept_symbols(struct ruby *ruby, uint64_t variable)
{
	ruby->ids = peek_u64(ruby->memory, variable + sizeof(uint64_t));
	return strcmp(ruby_id_name(ruby, '+'), "+") == 0;
}

// The main ractor and the main thread come first in their lists, which shows where those lie.
static bool find_lists(struct ruby *ruby)
{
	enum { LARGEST_RACTOR = 1024 };
	struct peeker *memory = ruby->memory;
	uint64_t ractor = peek_u64(memory, ruby->vm + VM_MAIN_RACTOR);
	ruby->ractor_node = peek_u64(memory, ruby->vm + VM_RACTORS) - ractor;
	ruby->ractor_threads = peek_u64(memory, main_thread(ruby) + LIST_PREVIOUS) - ractor;
	return ruby->ractor_node < LARGEST_RACTOR && ruby->ractor_threads < LARGEST_RACTOR;
}

// rb_during_gc reads vm->objspace->flags, unless the collector is a library of its own.
static uint64_t find_collector_flags(const struct ruby *ruby)
{
	AUTO_VEC arch_instruction_vec reads = decode_export(ruby->runtime, "rb_during_gc");
	vec_keep_if(instruction, &reads, instruction->displacement > 0);
	if (reads.count != 2)
		return 0;
	return peek_u64(ruby->memory, ruby->vm + (uint64_t)reads.items[0].displacement) +
	       (uint64_t)reads.items[1].displacement;
}

// Some versions leave the parent's tid in the main thread of a forked child.
static pid_t find_forked_tid(const struct ruby *ruby)
{
	pid_t pid = ruby->runtime->pid, recorded = ruby_tid(ruby, main_thread(ruby));
	AUTO_VEC u32_vec tids = proc_list("/proc/%d/task", pid);
	VEC_EACH(tid, &tids)
		if (proc_innermost_id((pid_t)*tid) == recorded)
			return 0;
	return proc_innermost_id(pid);
}

static const struct ruby_layout *layout_of(const char *version)
{
	for (size_t i = 0; i < LENGTH(layouts); i++)
		if (text_starts_with(version, layouts[i].version))
			return &layouts[i];
	return NULL;
}

static struct error *open_runtime(struct runtime *runtime)
{
	struct peeker *memory = runtime->memory;
	AUTO_FREE char *version =
		text_printable(peek_c_string(memory, runtime_export(runtime, "ruby_version")));
	bool is_release =
		(int32_t)peek_u32(memory, runtime_export(runtime, "ruby_patchlevel")) >= 0;
	if (!is_release || !layout_of(version))
		return error_new("Ruby %s%s is not a version that perfguard can read", version,
				 is_release ? "" : "dev");
	struct ruby *ruby = runtime->state = xcalloc(1, sizeof(*ruby));
	ruby->layout = layout_of(version);
	ruby->runtime = runtime;
	ruby->memory = memory;
	if (!find_variable(ruby, "ruby_vm_at_exit", accept_vm))
		return error_os(EAGAIN, "Ruby has no VM yet");
	uint64_t context = peek_u64(memory, main_thread(ruby) + ruby->layout->thread_context);
	if (!context || (!ruby_has_frames(ruby, context) && !memory->has_failed))
		return error_os(EAGAIN, "Ruby is still starting");
	ruby->collector_flags = find_collector_flags(ruby);
	ruby->forked_tid = find_forked_tid(ruby);
	if (peek_u64(memory, context + CONTEXT_THREAD) != main_thread(ruby) || !find_lists(ruby) ||
	    memory->has_failed || !find_variable(ruby, "rb_sym_all_symbols", accept_symbols))
		return error_new("this build of Ruby %s is not one that perfguard can read",
				 version);
	return NULL;
}

const struct runtime_reader ruby_reader = {
	.name = "Ruby",
	.recognises = recognises,
	.open = open_runtime,
	.step = ruby_step,
	.read_frames = ruby_read_frames,
	.find_wait = ruby_find_wait,
};
