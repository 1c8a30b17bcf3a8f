#include "attach/target.h"

#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "elf/runtime.h"
#include "elf/symtab.h"

#include <errno.h>
#include <fcntl.h>

struct error *target_later(const char *reason)
{
	struct error *err = error_new("%s", reason);
	err->code = EAGAIN;
	return err;
}

struct error *target_refusal(pid_t pid, int code)
{
	pid_t tid = target_live_thread(pid);
	if (!proc_is_alive(pid, tid))
		return error_hint(error_os(ESRCH, "cannot attach to process %d", pid),
				  "Give the ID of a running process, as ps shows it.");
	struct error *err = error_os(code, "cannot attach to process %d", pid);
	if (code != EPERM && code != EACCES)
		return err;
	pid_t tracer = (pid_t)proc_status_number(tid, "TracerPid", 10);
	char scope[8] = "";
	file_read_into(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope");
	if (tracer)
		return error_hint(err, "Process %d is tracing it. Detach that debugger first.",
				  tracer);
	if (scope[0] == '3')
		return error_hint(
			err,
			"kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot. Start the program with 'perfguard run'.");
	if (geteuid() == 0)
		return error_hint(
			err,
			"Grant CAP_SYS_PTRACE, and allow ptrace in any seccomp filter (in Docker: --cap-add SYS_PTRACE).");
	if (scope[0] > '0' && proc_status_number(tid, "Uid", 10) == geteuid())
		return error_hint(
			err,
			"Run as root, grant CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 0 with sysctl.");
	return error_hint(
		err,
		"Run as root, or grant CAP_SYS_PTRACE and CAP_DAC_OVERRIDE. Without them, perfguard reaches only your own processes that never changed user.");
}

pid_t target_live_thread(pid_t pid)
{
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", pid);
	VEC_EACH(tid, &threads)
		if (proc_is_alive(pid, (pid_t)*tid))
			return (pid_t)*tid;
	return pid;
}

bool target_stat_executable(pid_t pid, struct stat *out)
{
	AUTO_FREE char *first = xasprintf("/proc/%d/exe", pid);
	if (stat(first, out) == 0)
		return true;
	if (errno != ENOENT)
		return false;
	AUTO_FREE char *other = xasprintf("/proc/%d/exe", target_live_thread(pid));
	return stat(other, out) == 0;
}

enum kinship target_kinship(pid_t pid, const struct stat *executable)
{
	struct stat its;
	if (!target_stat_executable(pid, &its))
		return errno == EACCES ? RUNS_UNSEEN : RUNS_OTHER;
	bool is_same = its.st_dev == executable->st_dev && its.st_ino == executable->st_ino;
	return is_same ? RUNS_PROGRAM : RUNS_OTHER;
}

bool target_read(const struct target *target, uint64_t address, void *buffer, size_t size)
{
	return pread(target->memory, buffer, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size)
{
	return pwrite(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

// Some programs map a library's file as data too, so it is found by its code.
static const struct mapped_range *find_code(const struct target *target, const char *name)
{
	VEC_EACH(range, &target->ranges)
		if (range->is_code && strcmp(text_base_name(range->path), name) == 0)
			return range;
	return NULL;
}

static const Elf64_Phdr *code_segment(const struct image *image)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == PT_LOAD && (image->segments[i].p_flags & PF_X))
			return &image->segments[i];
	return NULL;
}

static uint64_t bias_of(const struct mapped_range *code, const Elf64_Phdr *segment)
{
	return code->start - code->offset + segment->p_offset - segment->p_vaddr;
}

// Before 2.34, its file was named for its version.
static bool has_old_libc(const struct target *target)
{
	VEC_EACH(range, &target->ranges)
		if (text_starts_with(text_base_name(range->path), "libc-2."))
			return true;
	return false;
}

static struct error *find_waypoints(struct target *target, const struct image *libc, uint64_t bias)
{
	uint64_t dlopen = symtab_export(libc, "dlopen");
	uint64_t locate_errno = symtab_export(libc, "__errno_location");
	uint64_t code_start = code_segment(libc)->p_vaddr;
	size_t size;
	const uint8_t *code = image_bytes(libc, locate_errno, &size);
	uint64_t offset_at = x86_errno_offset_at(code, size, bias + locate_errno);
	code = image_bytes(libc, code_start, &size);
	if (!dlopen || !offset_at || !code ||
	    !x86_find_waypoints(code, size, bias + code_start, &target->waypoints))
		return error_hint(
			error_new("the C library of process %d is not one that perfguard can enter",
				  target->pid),
			"Start the program with 'perfguard run' instead.");
	target->dlopen = bias + dlopen;
	// Thread variables lie below the pointer. The loader fills this in as the program starts.
	if (!target_read(target, offset_at, &target->errno_offset, sizeof(target->errno_offset)) ||
	    target->errno_offset >= 0)
		return target_later("it is still loading the C library");
	return NULL;
}

static struct error *find_libc(struct target *target)
{
	const struct mapped_range *range = find_code(target, "libc.so.6");
	if (!range && !has_old_libc(target))
		return target_later("it has not loaded the C library");
	if (!range)
		return error_hint(
			error_new("process %d has a glibc older than 2.34, which attaching needs",
				  target->pid),
			"Use a build of the program that is linked against a later one.");
	AUTO(image_free) struct image *libc = mapped_open(target->tid, range);
	const Elf64_Phdr *segment = libc ? code_segment(libc) : NULL;
	if (!segment)
		return error_hint(
			error_new("cannot read the %s that process %d has loaded", range->path,
				  target->pid),
			"If it has been upgraded since the process started, run perfguard as root.");
	return find_waypoints(target, libc, bias_of(range, segment));
}

static struct error *find_door(struct target *target, const struct image *agent)
{
	const struct mapped_range *range = find_code(target, AGENT_FILE);
	if (!range)
		return NULL;
	AUTO(image_free) struct image *loaded = mapped_open(target->tid, range);
	if (!loaded || !module_id_equal(&loaded->id, &agent->id))
		return error_hint(
			error_new("process %d holds the agent of another build of perfguard",
				  target->pid),
			"Attach with that build, or restart the program.");
	uint64_t door = 0;
	image_section(agent, DOOR_SECTION, &door);
	door += bias_of(range, code_segment(agent));
	// Until the loader has relocated it, its pointers lead nowhere near its code.
	if (!target_read(target, door, &target->door, sizeof(target->door)) ||
	    (uintptr_t)target->door.join - range->start > agent->size)
		return target_later("the agent is still being loaded");
	return NULL;
}

struct error *target_open(pid_t pid, const struct image *agent, struct target *out)
{
	*out = (struct target){ pid, target_live_thread(pid) };
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", out->tid);
	out->memory = open(path, O_RDWR | O_CLOEXEC);
	if (out->memory >= 0)
		out->ranges = mapped_read(out->tid);
	if (!out->ranges.count)
		return target_refusal(pid, errno);
	return find_libc(out) ?: find_door(out, agent);
}

ino_t target_slots(const mapped_vec *ranges)
{
	const struct mapped_range *slots = mapped_find(ranges, "memfd:perfguard-slots");
	return slots ? slots->inode : 0;
}

pid_t target_supervisor(const struct target *target)
{
	uint64_t address = 0;
	AUTO_FREE struct board *board = xcalloc(1, sizeof(*board));
	if (!target_read(target, (uintptr_t)target->door.board, &address, sizeof(address)) ||
	    !target_read(target, address, board, sizeof(*board)) || board->phase == PHASE_OFF ||
	    !proc_is_alive(board->supervisor, board->supervisor))
		return 0;
	// Its ID may have gone to another process. One that we may not look into is taken on trust.
	AUTO_MAPPED mapped_vec its = mapped_read(board->supervisor);
	bool is_it = !its.count || target_slots(&its) == target_slots(&target->ranges);
	return is_it ? board->supervisor : 0;
}
