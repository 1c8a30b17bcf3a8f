#include "guard/tracee/target.h"

#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "binary/elf/symtab.h"
#include "binary/elf/system.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

struct error *target_try_later(const char *reason)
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

char *target_executable(pid_t pid)
{
	char *path = file_read_link("/proc/%d/exe", target_live_thread(pid));
	if (path)
		maps_trim_deleted(path);
	return path;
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

enum program_match target_match_program(pid_t pid, const struct stat *executable)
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
static const struct maps_entry *find_code(const struct target *target, const char *pattern)
{
	VEC_EACH(range, &target->ranges)
		if (range->is_code && fnmatch(pattern, text_base_name(range->path), 0) == 0)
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

// Addresses in the C library. Forked workers have the same, so the last that were read are kept.
static struct {
	ino_t inode;
	uint64_t start;
	struct arch_gadgets gadgets;
	uint64_t dlopen, errno_offset_at;
} known_libc;

static bool find_gadgets(const struct image *library, const struct maps_entry *range,
			 struct arch_gadgets *out)
{
	const Elf64_Phdr *segment = code_segment(library);
	size_t size;
	const uint8_t *code = segment ? image_bytes(library, segment->p_vaddr, &size) : NULL;
	uint64_t bias = image_bias(library, range->start, range->offset);
	return code && arch_find_gadgets(code, size, bias + segment->p_vaddr, out);
}

static uint64_t find_other_sigreturn(const struct target *target)
{
	const struct maps_entry *range = find_code(target, "libpthread-2.*");
	AUTO(image_free) struct image *library = range ? mapped_open(target->tid, range) : NULL;
	struct arch_gadgets its = { 0 };
	if (library)
		find_gadgets(library, range, &its);
	return its.sigreturn;
}

static struct error *read_libc(const struct target *target, const struct maps_entry *range)
{
	AUTO(image_free) struct image *libc = mapped_open(target->tid, range);
	if (!libc || !code_segment(libc))
		return error_hint(
			error_new("cannot read the %s that process %d has loaded", range->path,
				  target->pid),
			"If it has been upgraded since the process started, run perfguard as root.");
	uint64_t bias = image_bias(libc, range->start, range->offset);
	// Before glibc 2.34, dlopen was in libdl, which the program may not have.
	uint64_t dlopen =
		symtab_export(libc, "dlopen") ?: symtab_export(libc, "__libc_dlopen_mode");
	uint64_t locate_errno = symtab_export(libc, "__errno_location");
	size_t size;
	const uint8_t *code = image_bytes(libc, locate_errno, &size);
	known_libc.inode = 0;
	known_libc.errno_offset_at = arch_errno_offset_at(code, size, bias + locate_errno);
	if (!dlopen || !known_libc.errno_offset_at ||
	    !find_gadgets(libc, range, &known_libc.gadgets))
		return error_hint(
			error_new("the C library of process %d is not one that perfguard can enter",
				  target->pid),
			"Attaching needs glibc 2.28 or later. Try 'perfguard run' instead.");
	known_libc.gadgets.other_sigreturn = find_other_sigreturn(target);
	known_libc.dlopen = bias + dlopen;
	known_libc.inode = range->inode;
	known_libc.start = range->start;
	return NULL;
}

// Before glibc 2.34, its files were named for its version.
static struct error *find_libc(struct target *target)
{
	const struct maps_entry *range =
		find_code(target, "libc.so.6") ?: find_code(target, "libc-2.*");
	if (!range)
		return target_try_later("it has not loaded the C library");
	bool is_known = known_libc.inode == range->inode && known_libc.start == range->start;
	struct error *err = is_known ? NULL : read_libc(target, range);
	if (err)
		return err;
	target->gadgets = known_libc.gadgets;
	target->dlopen = known_libc.dlopen;
	// The loader fills this in as the program starts.
	if (!target_read(target, known_libc.errno_offset_at, &target->errno_offset,
			 sizeof(target->errno_offset)) ||
	    !arch_is_thread_offset(target->errno_offset))
		return target_try_later("it is still loading the C library");
	return NULL;
}

struct error *target_find_agent(struct target *target, const struct image *agent)
{
	const struct maps_entry *range = find_code(target, AGENT_FILE);
	if (!range)
		return NULL;
	AUTO(image_free) struct image *loaded = mapped_open(target->tid, range);
	if (!loaded || !module_id_equal(&loaded->id, &agent->id))
		return error_hint(
			error_new("process %d holds the agent of another build of perfguard",
				  target->pid),
			"Attach with that build, or restart the program.");
	uint64_t control = 0;
	image_section(agent, CONTROL_SECTION, &control);
	control += image_bias(agent, range->start, range->offset);
	// Until the loader has relocated it, its pointers lead nowhere near its code.
	if (!target_read(target, control, &target->control, sizeof(target->control)) ||
	    (uintptr_t)target->control.join - range->start > agent->size)
		return target_try_later("the agent is still being loaded");
	return NULL;
}

struct error *target_open(pid_t pid, struct target *out)
{
	*out = (struct target){ pid, target_live_thread(pid) };
	AUTO_FREE char *path = xasprintf("/proc/%d/mem", out->tid);
	out->memory = open(path, O_RDWR | O_CLOEXEC);
	if (out->memory >= 0)
		out->ranges = mapped_read(out->tid);
	if (!out->ranges.count)
		return target_refusal(pid, errno);
	return find_libc(out);
}

void target_close(struct target *target)
{
	close_fd(&target->memory);
	maps_free(&target->ranges);
}

uint64_t target_board(const struct target *target)
{
	uint64_t address = 0;
	target_read(target, (uintptr_t)target->control.board, &address, sizeof(address));
	return address;
}

ino_t target_slots(const maps_vec *ranges)
{
	// Only the start counts: other parts may be left from an earlier supervisor's slots.
	VEC_EACH(range, ranges)
		if (!range->offset && strcmp(range->path, "/memfd:" SLOTS_NAME) == 0)
			return range->inode;
	return 0;
}

pid_t target_supervisor(const struct target *target)
{
	AUTO_FREE struct board *board = xcalloc(1, sizeof(*board));
	if (!target_read(target, target_board(target), board, sizeof(*board)) ||
	    board->phase == PHASE_OFF || !proc_is_alive(board->supervisor, board->supervisor))
		return 0;
	// Its ID may have gone to another process. One that we may not look into is taken on trust.
	AUTO_MAPS maps_vec its = mapped_read(board->supervisor);
	bool is_it = !its.count || target_slots(&its) == target_slots(&target->ranges);
	return is_it ? board->supervisor : 0;
}
