#include "guard/inspect/inspection.h"

#include "base/clock.h"
#include "guard/link/mapped.h"
#include "guard/request/kept.h"

#include <errno.h>
#include <sys/syscall.h>

#define SHORTEST_INTERVAL_NS NS_PER_MS
#define SHORTEST_SCRIPT_INTERVAL_NS \
	(3 * NS_PER_MS) // Its thresholds are higher, and its stacks dearer.
#define LONGEST_INTERVAL_NS (NS_PER_S / 2)
#define RETRY_NS (20 * NS_PER_MS)
#define SPACE_LIFE_NS (10 * NS_PER_MS)
#define NO_END INT64_MAX
enum {
	// The interval is this share of the time so far, so a stall's cost grows as its logarithm.
	INTERVAL_DIVISOR = 64,
	SCRIPT_INTERVAL_DIVISOR = 16,
	SAME_WAIT_DIVISOR = 4,
	COST_DIVISOR = 16, // Deep stacks are taken less often, to leave budget for the next unit.
	MOST_THREADS_SCANNED = 256,
	MOST_OTHERS = 8,
	SAMPLES_BEFORE_OTHERS = 3,
	MOST_REQUEST_TRIES = 3,
};

// Returns an errno: EXDEV for a process that is not ours. A slot could name any, and we may be
// root. It asks the thread, because a process whose first thread has ended shows no mappings.
static int read_space(const struct inspection *inspection, struct space **out)
{
	AUTO_MAPS maps_vec maps = maps_read(inspection->unit.tid);
	if (!maps.count && errno != ESRCH)
		return errno;
	if (!mapped_has_slots(&maps, inspection->inspector->shmem->slots_inode))
		return EXDEV;
	*out = space_from_maps(&inspection->inspector->files, inspection->unit.tid, &maps);
	return 0;
}

// The unit may have loaded a library since we looked. But some stacks can never be unwound, so each
// reading puts the next off for longer. Returns whether there was one.
static bool refresh_space(struct inspection *inspection)
{
	int64_t now_ns = clock_now_ns(), age_ns = now_ns - inspection->began_ns;
	if (age_ns < inspection->space_age_ns * 3 / 2 + SPACE_LIFE_NS)
		return false;
	inspection->space_age_ns = age_ns;
	struct space *space = NULL;
	if (read_space(inspection, &space) != 0 || !space)
		return false;
	space_free(inspection->space);
	inspection->space = space;
	return true;
}

// False if the stack lacks its script's frames.
static bool unwind_capture(struct inspection *inspection, enum thread_since since)
{
	struct inspector *inspector = inspection->inspector;
	pid_t pid = inspection->unit.pid;
	int64_t before_ns = clock_now_ns();
	bool is_complete = inspector_unwind(inspector, inspection->space, pid, since);
	// The cost may at most double, so that a turn that had to load a file counts little.
	int64_t took_ns = clock_now_ns() - before_ns;
	inspection->unwind_ns = MIN(took_ns, 2 * inspection->unwind_ns + 10 * NS_PER_US);
	if (!inspector->stack.is_whole && refresh_space(inspection))
		is_complete = inspector_unwind(inspector, inspection->space, pid, since);
	if (inspector->files.shortage)
		thread_say_why_no_stacks(inspector->files.shortage);
	return is_complete;
}

static int32_t add_other_stack(struct inspection *inspection, enum sample_kind kind)
{
	unwind_capture(inspection, kind == SAMPLE_WAITING ? THREAD_IS_STILL : THREAD_RUNS_ON);
	return samples_add(&inspection->samples, &inspection->inspector->stack, kind, 0);
}

// Of the stack that was last unwound.
static void add_sample(struct inspection *inspection, enum sample_kind kind, int64_t weight_ns)
{
	struct inspector *inspector = inspection->inspector;
	if (samples_add(&inspection->samples, &inspector->stack, kind, MAX(weight_ns, 1)) !=
		    NO_FRAME &&
	    !inspection->first_stack_ns)
		inspection->first_stack_ns = inspector->capture.time_ns;
}

// An interpreter's frames are read after the capture, and are this unit's only if it still runs. A
// stack without them would split the tree, and so serves only for want of any other.
static bool unwind_own(struct inspection *inspection, enum thread_since since)
{
	enum { MOST_INCOMPLETE = 8 };
	if (!unit_is_running(&inspection->unit))
		since = THREAD_HAS_MOVED_ON;
	bool is_complete = unwind_capture(inspection, since);
	if (since != THREAD_HAS_MOVED_ON && !unit_is_running(&inspection->unit))
		is_complete = unwind_capture(inspection, THREAD_HAS_MOVED_ON);
	inspection->has_script |= stack_has_script(&inspection->inspector->stack);
	return is_complete ||
	       (!inspection->has_script && (!unit_is_running(&inspection->unit) ||
					    ++inspection->incomplete_count > MOST_INCOMPLETE));
}

static void add_running_sample(struct inspection *inspection, enum thread_since since,
			       int64_t weight_ns)
{
	struct inspector *inspector = inspection->inspector;
	if (!unwind_own(inspection, since))
		return;
	add_sample(inspection, SAMPLE_RUNNING, weight_ns);
	files_note_sample(&inspection->files, &inspector->io_functions, &inspector->capture,
			  &inspector->stack);
}

// Samples from later than `end_ns` may be of the next unit. While the end is not known, that is
// told by the slot.
static void drain_sampler(struct inspection *inspection, enum thread_since since, int64_t end_ns)
{
	if (!inspection->sampler)
		return;
	int64_t weight_ns;
	while ((end_ns != NO_END || unit_is_running(&inspection->unit)) &&
	       perf_next(inspection->sampler, &inspection->inspector->capture, &weight_ns))
		if (inspection->inspector->capture.time_ns <= end_ns)
			add_running_sample(inspection, since, weight_ns);
}

static void sample_running(struct inspection *inspection, int64_t weight_ns)
{
	struct inspector *inspector = inspection->inspector;
	if (inspector->shmem->board->stops_by_ptrace) {
		const struct unit *unit = &inspection->unit;
		int code = ptrace_capture(&inspector->ptrace, unit->pid, unit->tid, unit->slot,
					  &inspector->capture);
		if (!code && unit_is_running(unit))
			add_running_sample(inspection, THREAD_RUNS_ON, weight_ns);
		else if (code == EPERM || code == EAGAIN || code == ENOMEM || code == EMFILE)
			inspection->refusal = code;
	} else if (inspector->perf == PERF_REFUSED) {
		inspection->refusal = EPERM;
	} else if (!inspection->sampler) {
		inspection->sampler = inspector_open_sampler(inspector, inspection->unit.tid);
		if (!inspection->sampler && errno)
			inspection->refusal = errno;
	}
}

static void wait_site_free(struct wait_site *wait)
{
	free(wait->call_name);
	free(wait->file.link);
	free(wait->channel);
	free(wait->kernel_stack);
}

// A majority vote, so that only one site's details are held at a time. Returns whether this one
// leads.
static bool note_wait(struct inspection *inspection, const struct thread_snapshot *snapshot,
		      const struct runtime_wait *runtime, int64_t weight_ns)
{
	struct wait_site *wait = &inspection->wait;
	// One lock of a runtime's may have several futexes.
	uint64_t object = runtime ? hash_mix_text(0, runtime->what) : snapshot->arguments[0];
	bool is_same = wait->lead_ns && wait->call == snapshot->call && wait->object == object;
	wait->lead_ns += is_same ? weight_ns : -weight_ns;
	if (wait->lead_ns > 0)
		return is_same;
	wait_site_free(wait);
	holder_search_restart(&inspection->holder, inspection->inspector);
	pid_t pid = inspection->unit.pid, tid = inspection->unit.tid;
	*wait = (struct wait_site){
		snapshot->call,
		object,
		MAX(-wait->lead_ns, 1),
		thread_call_name(snapshot),
		waited_file(pid, tid, snapshot, inspection->unit.slot->request_fd),
		xstrdup(*snapshot->wait_channel ? snapshot->wait_channel : NULL),
		thread_kernel_stack(pid, tid),
		runtime ? *runtime : (struct runtime_wait){ "" },
	};
	return true;
}

static void sample_other(struct inspection *inspection, pid_t tid,
			 const struct thread_snapshot *snapshot)
{
	struct inspector *inspector = inspection->inspector;
	if (inspection->others.count == MOST_OTHERS)
		return;
	struct other_sample *other =
		vec_push(&inspection->others, { .tid = tid, .leaf = NO_FRAME });
	memcpy(other->name, snapshot->stat.name, sizeof(other->name));
	// A ptrace stop needs the handshake in a slot, which this thread may not have.
	if (snapshot->state == CAUSE_ON_CPU && inspector->perf != PERF_REFUSED)
		other->sampler = inspector_open_sampler(inspector, tid);
	else if (thread_capture(inspection->unit.pid, tid, snapshot, &inspector->capture))
		other->leaf = add_other_stack(inspection, SAMPLE_WAITING);
}

// Whoever holds the lock that the unit waits for may be a thread that has no units.
static void sample_others(struct inspection *inspection)
{
	inspection->has_sampled_others = true;
	pid_t pid = inspection->unit.pid;
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", pid), sleepers = { 0 };
	threads.count = MIN(threads.count, MOST_THREADS_SCANNED);
	struct thread_snapshot snapshot;
	for (size_t i = 0; i < threads.count && inspection->others.count < MOST_OTHERS; i++) {
		pid_t tid = (pid_t)threads.items[i];
		const struct slot *slot = inspector_find_slot(inspection->inspector, tid);
		if (tid == inspection->unit.tid || (slot && !slot->start_ticks) ||
		    !thread_take_snapshot(pid, tid, &snapshot))
			continue;
		if (!slot && thread_is_asleep(&snapshot))
			vec_push(&sleepers, tid);
		else if (slot || !thread_looks_idle(&snapshot))
			sample_other(inspection, tid, &snapshot);
	}
	// One may be asleep with the lock held, but most are timers, so they come last.
	for (size_t i = 0; i < MIN(sleepers.count, MOST_OTHERS); i++)
		if (thread_take_snapshot(pid, (pid_t)sleepers.items[i], &snapshot))
			sample_other(inspection, (pid_t)sleepers.items[i], &snapshot);
}

static void collect_others(struct inspection *inspection)
{
	int64_t weight_ns;
	VEC_EACH(other, &inspection->others) {
		if (other->sampler &&
		    perf_next(other->sampler, &inspection->inspector->capture, &weight_ns)) {
			other->leaf = add_other_stack(inspection, SAMPLE_RUNNING);
			inspector_close_sampler(inspection->inspector, &other->sampler);
		}
	}
}

static bool means_gone(int code)
{
	return code == ESRCH || code == ENOENT;
}

// Returns whether there is a stack, which is then the inspector's.
static bool unwind_waiting(struct inspection *inspection, const struct thread_snapshot *snapshot)
{
	if (snapshot->refusal && !means_gone(snapshot->refusal))
		inspection->refusal = snapshot->refusal;
	// If the unit has ended meanwhile, this is the wait for the next request.
	return thread_capture(inspection->unit.pid, inspection->unit.tid, snapshot,
			      &inspection->inspector->capture) &&
	       unit_is_running(&inspection->unit) && unwind_own(inspection, THREAD_IS_STILL);
}

// Whatever else a thread does outside its loop still keeps it from its wait, and counts.
static bool waits_outside_loop(const struct inspection *inspection,
			       const struct thread_snapshot *snapshot)
{
	const struct inspector *inspector = inspection->inspector;
	const struct profile_loop *loop = &inspector->profile->loops.items[inspection->unit.loop];
	const struct stack *stack = &inspector->stack;
	for (size_t i = 0; i < stack->count; i++)
		if (raw_frame_is_home(inspector->profile, loop, stack->frames[i].file,
				      stack->frames[i].function))
			return false;
	return loop->homes.count && stack->is_whole &&
	       thread_may_await_work(snapshot, loop->rule.starts_at_wait);
}

static void sample_waiting(struct inspection *inspection, const struct thread_snapshot *snapshot,
			   int64_t weight_ns)
{
	add_sample(inspection, SAMPLE_WAITING, weight_ns);
	if (snapshot->state != CAUSE_BLOCKED)
		return;
	struct inspector *inspector = inspection->inspector;
	struct waiter waiter = { inspection->unit.pid, inspection->unit.tid, snapshot,
				 &inspection->wait.file };
	struct runtime_wait runtime;
	if (snapshot->call == SYS_futex &&
	    runtimes_find_wait(inspector->runtimes, inspection->space, waiter.pid, waiter.tid,
			       snapshot->arguments[0], &inspector->stack, &runtime))
		waiter.runtime = &runtime;
	if (note_wait(inspection, snapshot, waiter.runtime, weight_ns))
		holder_search_step(&inspection->holder, inspector, &waiter, &inspection->samples);
	if (!inspection->has_sampled_others && inspection->samples.count >= SAMPLES_BEFORE_OTHERS)
		sample_others(inspection);
}

static void begin(struct inspection *inspection, const struct thread_snapshot *snapshot,
		  int64_t now_ns)
{
	const struct unit *unit = &inspection->unit;
	inspection->began_ns = inspection->last_look_ns = now_ns;
	inspection->first_stat = snapshot->stat;
	inspection->has_schedule =
		proc_read_schedule(unit->pid, unit->tid, &inspection->first_schedule);
	inspection->last_schedule = inspection->first_schedule;
}

static void count_so_far(struct inspection *inspection)
{
	const struct proc_stat *first = &inspection->first_stat, *last = &inspection->last_stat;
	struct count_block *block = &inspection->counters;
	count_block_clear(block);
	block->elapsed_s = (double)(inspection->last_look_ns - inspection->began_ns) / NS_PER_S;
	uint64_t major_faults = last->major_faults - first->major_faults;
	count_block_add(block, "page-faults", SOURCE_SOFTWARE,
			(double)(last->minor_faults - first->minor_faults + major_faults));
	count_block_add(block, "major-faults", SOURCE_SOFTWARE, (double)major_faults);
	if (inspection->has_schedule)
		count_block_add(block, "context-switches", SOURCE_SOFTWARE,
				(double)(inspection->last_schedule.turns -
					 inspection->first_schedule.turns));
	if (inspection->hardware)
		error_free(group_count(inspection->hardware, block));
	trust_mark(inspection->inspector->counting.trust, block);
}

bool inspection_is_foreign(const struct inspection *inspection)
{
	const struct unit *unit = &inspection->unit;
	return !inspection->began_ns &&
	       shmem_is_foreign(inspection->inspector->shmem, unit->pid, unit->tid);
}

// The unit may still be reading it at the first look.
static void read_request(struct inspection *inspection)
{
	const struct shmem *shmem = inspection->inspector->shmem;
	struct kept_request kept;
	if (inspection->request.verb || inspection->request_tries++ >= MOST_REQUEST_TRIES ||
	    !unit_read_request(&inspection->unit, shmem, &kept))
		return;
	inspection->request = kept_parse(shmem, &kept);
	inspection->request_fd = kept.fd;
}

// Our own lack of descriptors or memory says nothing of the thread, and may pass.
static bool postpone(struct inspection *inspection, int code, int64_t now_ns)
{
	if (code != EMFILE && code != ENFILE && code != ENOMEM)
		return false;
	inspection->refusal = code;
	inspection->next_look_ns = now_ns + RETRY_NS;
	return true;
}

static int64_t choose_interval_ns(const struct inspection *inspection, int64_t now_ns)
{
	int64_t so_far_ns = now_ns - inspection->began_ns;
	int64_t interval_ns = MAX(so_far_ns / INTERVAL_DIVISOR, SHORTEST_INTERVAL_NS);
	if (inspection->has_script)
		interval_ns =
			MAX(MAX(so_far_ns / SCRIPT_INTERVAL_DIVISOR, SHORTEST_SCRIPT_INTERVAL_NS),
			    inspection->state == CAUSE_BLOCKED
				    ? inspection->wait.lead_ns / SAME_WAIT_DIVISOR
				    : 0);
	return MAX(MIN(interval_ns, LONGEST_INTERVAL_NS), COST_DIVISOR * inspection->unwind_ns);
}

static void note_state(struct inspection *inspection, const struct thread_snapshot *snapshot,
		       int64_t now_ns)
{
	// A change of state came, on average, halfway between the two looks.
	int64_t half_ns = (now_ns - inspection->last_look_ns) / 2;
	inspection->seen_ns[inspection->state] += half_ns;
	inspection->seen_ns[snapshot->state] += MAX(half_ns, 1);
	inspection->state = snapshot->state;
	inspection->last_look_ns = now_ns;
	inspection->last_stat = snapshot->stat;
	proc_read_schedule(inspection->unit.pid, inspection->unit.tid, &inspection->last_schedule);
}

static void take_stacks(struct inspection *inspection, const struct thread_snapshot *snapshot,
			int64_t now_ns, int64_t interval_ns)
{
	int64_t weight_ns = MAX(now_ns - inspection->last_look_ns, interval_ns);
	// First, to keep the samples in order.
	drain_sampler(inspection,
		      snapshot->state == CAUSE_ON_CPU ? THREAD_RUNS_ON : THREAD_HAS_MOVED_ON,
		      NO_END);
	if (inspection->sampler)
		perf_set_period(inspection->sampler, interval_ns);
	if (snapshot->state == CAUSE_ON_CPU) {
		sample_running(inspection, weight_ns);
	} else if (unwind_waiting(inspection, snapshot)) {
		inspection->has_left = waits_outside_loop(inspection, snapshot);
		if (!inspection->has_left)
			sample_waiting(inspection, snapshot, weight_ns);
	}
	collect_others(inspection);
	holder_search_collect(&inspection->holder, inspection->inspector, &inspection->samples,
			      NO_END);
	children_look(&inspection->children, inspection->unit.pid, inspection->unit.tid,
		      inspection->unit.start_ns);
}

bool inspection_look(struct inspection *inspection, int64_t now_ns)
{
	bool is_first = !inspection->began_ns;
	if (is_first && !inspection->space) {
		inspection->refusal = read_space(inspection, &inspection->space);
		if (inspection->refusal == EXDEV)
			return false;
		if (postpone(inspection, inspection->refusal, now_ns))
			return true;
	}
	struct thread_snapshot snapshot;
	errno = 0;
	if (!thread_take_snapshot(inspection->unit.pid, inspection->unit.tid, &snapshot))
		return postpone(inspection, errno, now_ns);
	if (is_first)
		begin(inspection, &snapshot, now_ns);
	int64_t interval_ns = choose_interval_ns(inspection, now_ns);
	inspection->next_look_ns = now_ns + interval_ns;
	if (!unit_is_running(&inspection->unit))
		return true;
	if (inspection->space) {
		take_stacks(inspection, &snapshot, now_ns, interval_ns);
		read_request(inspection);
	}
	if (inspection->has_left)
		return true;
	note_state(inspection, &snapshot, now_ns);
	if (!is_first)
		count_so_far(inspection);
	// Last, since the first stack matters more.
	if (is_first && inspection->space && inspection->inspector->perf != PERF_REFUSED)
		inspection->hardware =
			counting_start(&inspection->inspector->counting, inspection->unit.tid);
	return true;
}

void inspection_close(struct inspection *inspection, int64_t end_ns)
{
	if (!inspection->began_ns)
		return;
	if (end_ns > inspection->last_look_ns && inspection->state)
		inspection->seen_ns[inspection->state] += end_ns - inspection->last_look_ns;
	proc_read_schedule(inspection->unit.pid, inspection->unit.tid, &inspection->last_schedule);
	drain_sampler(inspection, THREAD_HAS_MOVED_ON, end_ns);
	holder_search_collect(&inspection->holder, inspection->inspector, &inspection->samples,
			      end_ns);
	collect_others(inspection);
}

void inspection_free(struct inspection *inspection)
{
	inspector_close_sampler(inspection->inspector, &inspection->sampler);
	VEC_EACH(other, &inspection->others)
		inspector_close_sampler(inspection->inspector, &other->sampler);
	vec_free(&inspection->others);
	group_free(inspection->hardware);
	count_block_clear(&inspection->counters);
	request_clear(&inspection->request);
	wait_site_free(&inspection->wait);
	holder_search_free(&inspection->holder, inspection->inspector);
	vec_free(&inspection->children.seen);
	files_free(&inspection->files);
	samples_free(&inspection->samples);
	space_free(inspection->space);
}

static char *explain_no_stack(const struct inspection *inspection)
{
	int code = inspection->refusal;
	if (code && !means_gone(code) && code != EXDEV) {
		thread_say_why_no_stacks(code);
		if (code == EACCES || code == EPERM)
			return xstrdup("the kernel refused to let the thread be inspected");
		return xasprintf("the thread could not be inspected: %s", strerror(code));
	}
	if (inspection->was_put_off)
		return xstrdup("too many units were overrunning to inspect them all");
	return xstrdup(inspection->began_ns ? "the unit ended before a sample was taken"
					    : "the unit ended before the watchdog looked");
}

static void add_observations(const struct inspection *inspection, struct observations *seen)
{
	memcpy(seen->seen_ns, inspection->seen_ns, sizeof(seen->seen_ns));
	seen->run_while_seen_ns = seen->wait_while_seen_ns = -1;
	if (inspection->has_schedule) {
		const struct proc_schedule *first = &inspection->first_schedule;
		seen->run_while_seen_ns = inspection->last_schedule.run_ns - first->run_ns;
		seen->wait_while_seen_ns = inspection->last_schedule.wait_ns - first->wait_ns;
	}
	if (inspection->state) {
		const struct proc_stat *first = &inspection->first_stat;
		seen->system_ns = inspection->last_stat.system_ns - first->system_ns;
		seen->minor_faults = inspection->last_stat.minor_faults - first->minor_faults;
	}
}

static void report_stacks(const struct inspection *inspection, struct raw_incident *raw)
{
	struct incident *incident = raw->incident;
	const int64_t *split = incident->split_ns;
	// Paging that was never seen to block was minor faults, during which a thread runs.
	int64_t faulting_ns = inspection->seen_ns[CAUSE_PAGING] ? 0 : split[CAUSE_PAGING];
	const int64_t time_ns[SAMPLE_KINDS] = {
		[SAMPLE_RUNNING] = split[CAUSE_ON_CPU] + faulting_ns,
		[SAMPLE_WAITING] = split[CAUSE_BLOCKED] + split[CAUSE_PAGING] - faulting_ns +
				   split[CAUSE_STOPPED],
	};
	samples_export(&inspection->samples, time_ns, &incident->tree, &raw->files);
	int64_t overran_ns = inspection->unit.start_ns + incident->threshold_ns;
	if (inspection->samples.count)
		incident->first_stack_ns = MAX(inspection->first_stack_ns - overran_ns, 0);
	else
		incident->no_stack = explain_no_stack(inspection);
	VEC_EACH(other, &inspection->others)
		if (other->leaf != NO_FRAME && incident->cause == CAUSE_BLOCKED)
			vec_push(&incident->others,
				 { other->tid, xstrdup(other->name), other->leaf });
}

static bool has_script(const struct call_tree *tree, int32_t frame)
{
	while (frame != NO_FRAME && !tree->frames.items[frame].line)
		frame = tree->frames.items[frame].parent;
	return frame != NO_FRAME;
}

// A waker's script has moved on by the time that we hear of it. But we may have seen it holding.
static void prefer_script_stack(struct incident *incident)
{
	struct holder *holder = &incident->holder;
	VEC_EACH(other, &incident->others) {
		if (other->tid != holder->tid || has_script(&incident->tree, holder->leaf) ||
		    !has_script(&incident->tree, other->leaf))
			continue;
		holder->leaf = other->leaf;
		holder->thread = holder->thread ?: xstrdup(other->name);
	}
}

void inspection_report(const struct inspection *inspection, struct observations *seen,
		       struct raw_incident *raw)
{
	struct incident *incident = raw->incident;
	add_observations(inspection, seen);
	incident->cause = cause_attribute(seen, incident->split_ns);
	report_stacks(inspection, raw);
	incident->counters.elapsed_s = inspection->counters.elapsed_s;
	VEC_EACH(count, &inspection->counters.counts)
		vec_push(&incident->counters.counts, *count)->event = xstrdup(count->event);
	if (!raw->is_unasked)
		incident->request = request_copy(&inspection->request);
	incident->blocked_in = xstrdup(inspection->wait.call_name);
	incident->blocked_on = xstrdup(inspection->holder.address ?: inspection->wait.file.link);
	incident->wait_channel = xstrdup(inspection->wait.channel);
	incident->kernel_stack = xstrdup(inspection->wait.kernel_stack);
	if (incident->cause == CAUSE_BLOCKED) {
		const struct runtime_wait *runtime = &inspection->wait.runtime;
		incident->runtime_wait = xstrdup(*runtime->what ? runtime->what : NULL);
		incident->is_bystander = runtime->is_global;
		holder_search_report(&inspection->holder, incident);
		prefer_script_stack(incident);
	}
	VEC_EACH(child, &inspection->children.seen) {
		vec_push(&incident->children, { child->pid, xstrdup(child->name) });
		if (child->pid == incident->holder.pid &&
		    !incident->holder.program) // It has exited.
			incident->holder.program = xstrdup(child->name);
	}
	incident->files = files_list(&inspection->files);
}
