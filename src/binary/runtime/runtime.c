#include "binary/runtime/runtime.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "binary/runtime/merge.h"

#include <errno.h>

#define RETRY_NS (100 * NS_PER_MS)
enum { MOST_PROCESSES = 64, REMEMBERED_THREADS = 64 };

static const struct runtime_reader *const readers[] = {
	&cpython_reader, &hotspot_reader, &php_reader, &ruby_reader, &v8_reader,
};

struct process {
	struct runtime runtime;
	uint64_t anchor; // An address in the runtime's code, by which an exec is noticed.
	bool is_open;
	int64_t retry_ns, used_ns;
};

struct known_thread {
	pid_t pid, tid, own_tid;
	uint64_t frames_hash; // Of its script's frames, which have stayed the same since then.
	int64_t since_ns;
};

struct runtimes {
	struct file_cache *files;
	struct map reader_of_file; // To a place in `readers`, plus 1; or to more, if it has none.
	struct process processes[MOST_PROCESSES];
	struct known_thread threads[REMEMBERED_THREADS];
	struct peeker memory;
	int64_t read_ns;
};

struct runtimes *runtimes_new(struct file_cache *files)
{
	struct runtimes *all = xcalloc(1, sizeof(*all));
	all->files = files;
	return all;
}

static void close_process(struct process *process)
{
	struct runtime *runtime = &process->runtime;
	if (runtime->state && runtime->reader->close)
		runtime->reader->close(runtime);
	else
		free(runtime->state);
	runtime->state = NULL;
	process->is_open = false;
}

void runtimes_free(struct runtimes *all)
{
	if (!all)
		return;
	for (size_t i = 0; i < LENGTH(all->processes); i++)
		close_process(&all->processes[i]);
	map_free(&all->reader_of_file);
	free(all);
}

void runtimes_garble(struct runtimes *all, void (*garble)(uint8_t *bytes, size_t size))
{
	all->memory.garble = garble;
}

static const struct runtime_reader *reader_of(struct runtimes *all, const struct mapped_file *file)
{
	if (!file->image || file->is_system)
		return NULL;
	uint64_t *known = map_at(&all->reader_of_file, (uintptr_t)file);
	if (!*known)
		for (*known = 1; *known <= LENGTH(readers); ++*known)
			if (readers[*known - 1]->recognises(file->image))
				break;
	return *known <= LENGTH(readers) ? readers[*known - 1] : NULL;
}

static struct process *find_process(struct runtimes *all, pid_t pid)
{
	for (size_t i = 0; i < LENGTH(all->processes); i++)
		if (all->processes[i].runtime.pid == pid)
			return &all->processes[i];
	return NULL;
}

static struct process *add_process(struct runtimes *all, pid_t pid,
				   const struct runtime_reader *reader, struct place place,
				   uint64_t anchor)
{
	struct process *oldest = all->processes;
	for (size_t i = 0; i < LENGTH(all->processes); i++)
		if (all->processes[i].used_ns < oldest->used_ns)
			oldest = &all->processes[i];
	oldest = find_process(all, pid) ?: oldest;
	close_process(oldest);
	*oldest = (struct process){
		{ reader, pid, place.file, anchor - place.address, all->files, &all->memory },
		anchor,
	};
	return oldest;
}

// Only the files on the stack are looked into, so a native program pays nothing. Code with no file
// may have come from any of the others.
static struct process *discover(struct runtimes *all, struct space *space, pid_t pid,
				const struct stack *stack)
{
	bool may_be_generated = !stack->count, is_known = false;
	for (size_t i = 0; i < stack->count; i++) {
		may_be_generated |= !stack->frames[i].file->image;
		is_known |= reader_of(all, stack->frames[i].file) != NULL;
	}
	if (!is_known && !may_be_generated)
		return NULL;
	struct place place, generated = { 0 };
	uint64_t generated_at = 0;
	for (uint64_t at = 0; (at = space_next_start(space, at));) {
		if ((is_known && !space_is_loaded(space, at)) || !space_find(space, at, &place))
			continue;
		const struct runtime_reader *reader = reader_of(all, place.file);
		if (reader)
			return add_process(all, pid, reader, place, at);
		if (!place.file->image) {
			generated = place;
			generated_at = at;
		}
	}
	return generated_at ? add_process(all, pid, &perf_map_reader, generated, generated_at)
			    : NULL;
}

static bool is_still_mapped(const struct process *process, struct space *space)
{
	struct place place;
	return space_find(space, process->anchor, &place) &&
	       place.file == process->runtime.module &&
	       process->anchor - place.address == process->runtime.bias;
}

static struct error *try_reader(struct process *process, const struct runtime_reader *reader)
{
	process->runtime.reader = reader;
	process->runtime.memory->has_failed = false;
	struct error *err = reader->open(&process->runtime);
	process->is_open = !err;
	process->runtime.memory->has_failed = false;
	if (err)
		close_process(process);
	return err;
}

static void open_process(struct process *process)
{
	const struct runtime_reader *reader = process->runtime.reader;
	struct error *err = try_reader(process, reader);
	process->retry_ns = clock_now_ns() + RETRY_NS;
	if (err && err->code != EAGAIN && reader != &perf_map_reader) {
		NOTICE_ONCE("%s, so stacks have only its native frames", err->message);
		error_free(try_reader(process, &perf_map_reader));
	}
	error_free(err);
}

// If it returns true, the caller must end the peeker.
static bool begin_reading(struct process *process, pid_t tid)
{
	process->used_ns = clock_now_ns();
	if ((!process->is_open && process->used_ns < process->retry_ns) ||
	    !peek_begin(process->runtime.memory, tid))
		return false;
	if (!process->is_open)
		open_process(process);
	if (!process->is_open)
		peek_end(process->runtime.memory);
	return process->is_open;
}

static struct known_thread *know_thread(struct runtimes *all, pid_t pid, pid_t tid)
{
	struct known_thread *known = &all->threads[(size_t)tid % LENGTH(all->threads)];
	if (known->pid != pid || known->tid != tid)
		*known = (struct known_thread){ pid, tid, proc_innermost_id(tid) };
	return known;
}

struct stepping {
	struct runtime *runtime;
	const struct runtime_thread *thread;
};

static enum step_result step_runtime(void *context, struct unwind_step *step)
{
	const struct stepping *stepping = context;
	stepping->runtime->memory->has_failed = false;
	return stepping->runtime->reader->step(stepping->runtime, stepping->thread, step);
}

// The native frames are older than the script's. They belong together if the script stood at the
// same lines before the sample as it does now.
static bool has_stood_still(struct known_thread *known, const script_frames *script,
			    int64_t sampled_ns)
{
	uint64_t hash = 1;
	VEC_EACH(item, script)
		hash = hash_mix(hash_mix(hash, item->frame.function), item->frame.address);
	if (hash != known->frames_hash)
		known->since_ns = clock_now_ns();
	known->frames_hash = hash;
	return known->since_ns <= sampled_ns;
}

static bool add_script_frames(struct runtime *runtime, const struct runtime_thread *thread,
			      struct known_thread *known, const struct runtime_sample *sample,
			      struct stack *out)
{
	enum { MOST_TRIES = 8 };
	AUTO_VEC script_frames script = { 0 };
	bool is_read = false;
	for (int i = 0; i < MOST_TRIES && !is_read && sample->since != THREAD_HAS_MOVED_ON; i++) {
		script.count = 0;
		runtime->memory->has_failed = false;
		peek_again(runtime->memory);
		is_read = runtime->reader->read_frames(runtime, thread, out, &script);
	}
	if (is_read && script.count)
		merge_frames(out, &script,
			     has_stood_still(known, &script, sample->time_ns) ||
				     sample->since == THREAD_IS_STILL);
	return is_read;
}

static void unwind_sample(struct space *space, const struct runtime_sample *sample,
			  const struct stepper *stepper, struct stack *out)
{
	if (sample->registers.known)
		unwind_from(space, &sample->registers, sample->memory, stepper, out);
	else
		unwind_chain(space, sample->chain, sample->chain_length, stepper, out);
}

static bool unwind_with(struct runtimes *all, struct runtime *runtime, struct space *space,
			const struct runtime_sample *sample, bool has_natives, struct stack *out)
{
	struct known_thread *known = know_thread(all, sample->pid, sample->tid);
	struct runtime_thread thread = { sample->tid, known->own_tid,
					 sample->registers.values[ARCH_REG_SP], sample->since,
					 space };
	struct stepper stepper = { step_runtime, &(struct stepping){ runtime, &thread } };
	if (runtime->reader->step || !has_natives)
		unwind_sample(space, sample, runtime->reader->step ? &stepper : NULL, out);
	bool is_complete = !runtime->reader->read_frames ||
			   add_script_frames(runtime, &thread, known, sample, out);
	merge_drop_plumbing(out, runtime->module);
	return is_complete;
}

bool runtimes_unwind(struct runtimes *all, struct space *space, const struct runtime_sample *sample,
		     struct stack *out)
{
	struct process *process = sample->pid ? find_process(all, sample->pid) : NULL;
	bool is_new = !process || !is_still_mapped(process, space);
	if (is_new) {
		unwind_sample(space, sample, NULL, out);
		process = sample->pid ? discover(all, space, sample->pid, out) : NULL;
	}
	if (process && begin_reading(process, sample->tid)) {
		bool is_complete = unwind_with(all, &process->runtime, space, sample, is_new, out);
		peek_end(&all->memory);
		all->read_ns = process->used_ns;
		return is_complete;
	}
	if (!is_new)
		unwind_sample(space, sample, NULL, out);
	return true;
}

bool runtimes_unwind_capture(struct runtimes *all, struct space *space, pid_t pid,
			     const struct capture *capture, enum thread_since since,
			     struct stack *out)
{
	struct stack_window live = { capture->tid };
	struct runtime_sample sample = {
		pid,   capture->tid,	   capture->time_ns,
		since, capture->registers, { 0, capture->stack, capture->stack_size, &live },
	};
	return runtimes_unwind(all, space, &sample, out);
}

int64_t runtimes_last_read_ns(const struct runtimes *all)
{
	return all->read_ns;
}

bool runtimes_find_wait(struct runtimes *all, struct space *space, pid_t pid, pid_t tid,
			uint64_t futex, const struct stack *stack, struct runtime_wait *out)
{
	struct process *process = find_process(all, pid);
	if (!process || !process->is_open || !process->runtime.reader->find_wait || !stack->count ||
	    !begin_reading(process, tid))
		return false;
	struct runtime *runtime = &process->runtime;
	struct runtime_thread thread = { tid, know_thread(all, pid, tid)->own_tid,
					 stack->frames[0].sp, THREAD_IS_STILL, space };
	*out = (struct runtime_wait){ 0 };
	bool is_found = runtime->reader->find_wait(runtime, &thread, futex, stack, out);
	peek_end(runtime->memory);
	return is_found;
}
