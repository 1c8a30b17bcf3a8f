// SPDX-License-Identifier: GPL-2.0-or-later
// The simulated PMU as Valgrind sees it: its options, and what it does as threads, processes and
// mappings come and go.
#include "caches.h"
#include "instrument.h"
#include "pmu.h"
#include "report.h"

#include <pub_tool_aspacehl.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcprint.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_options.h>
#include <pub_tool_xarray.h>

#include <pub_tool_clientstate.h>

enum { MADV_DONTNEED = 4 };

struct wire_settings settings;
static int inherited_fd = -1;

static const char *after_prefix(const char *text, const char *prefix)
{
	size_t length = VG_(strlen)(prefix);
	return VG_(strncmp)(text, prefix, length) == 0 ? text + length : NULL;
}

static bool read_settings(const char *hex)
{
	if (VG_(strlen)(hex) != 2 * sizeof(settings))
		return false;
	for (size_t i = 0; i < sizeof(settings); i++) {
		char digits[] = { hex[2 * i], hex[2 * i + 1], '\0' };
		((uint8_t *)&settings)[i] = VG_(strtoll16)(digits, NULL);
	}
	return settings.sampled_event < SIM_EVENT_COUNT;
}

static Bool read_option(const HChar *option)
{
	const char *fd = after_prefix(option, WIRE_PIPE_OPTION);
	const char *hex = after_prefix(option, WIRE_SETTINGS_OPTION);
	if (fd)
		inherited_fd = (int)VG_(strtoll10)(fd, NULL);
	return fd || (hex && read_settings(hex));
}

static void print_usage(void)
{
	VG_(printf)("    This tool is started by 'perfguard stat --simulate'.\n");
}

// Valgrind repeats its arguments to the tool that follows an exec.
static void pass_on_pipe(int fd)
{
	static char option[32];
	VG_(snprintf)(option, sizeof(option), WIRE_PIPE_OPTION "%d", fd);
	for (Word i = 0; i < VG_(sizeXA)(VG_(args_for_valgrind)); i++) {
		char **argument = VG_(indexXA)(VG_(args_for_valgrind), i);
		if (after_prefix(*argument, WIRE_PIPE_OPTION))
			*argument = option;
	}
}

static void report_all_code(void)
{
	int count;
	Addr *starts = VG_(get_segment_starts)(SkFileC | SkAnonC, &count);
	for (int i = 0; settings.period && i < count; i++)
		report_code(starts[i], 1);
	VG_(free)(starts);
}

static void start(void)
{
	if (inherited_fd < 0 || !settings.interrupt_period) {
		print_usage();
		VG_(exit)(1);
	}
	pass_on_pipe(report_open(inherited_fd));
	instrument_start();
	pmu_start();
}

static void finish(Int exit_code)
{
	pmu_report_all();
}

static void on_first_instruction(ThreadId id)
{
	if (VG_(gettid)() == VG_(getpid)()) {
		// Not sooner, since a broken pipe is fatal until Valgrind has blocked signals.
		report_exec();
		report_all_code();
	} else {
		report_fork();
	}
	pmu_begin_thread(id);
}

static void on_resume(ThreadId id, ULong blocks_run)
{
	pmu_switch_to(id);
}

static void on_pause(ThreadId id, ULong blocks_run)
{
	pmu_report_progress();
}

static void before_fork(ThreadId id)
{
	report_flush();
}

static void in_forked_child(ThreadId id)
{
	report_fork();
	report_all_code(); // By the time this is read, the parent may have ended.
	pmu_restart(id);
}

static void on_protect(Addr start, SizeT size, Bool reads, Bool writes, Bool executes)
{
	if (executes && settings.period)
		report_code(start, size);
}

static void on_unmap(Addr start, SizeT size)
{
	if (settings.events & CACHE_EVENTS)
		caches_forget(start, size);
}

static void on_map(Addr start, SizeT size, Bool reads, Bool writes, Bool executes, ULong handle)
{
	on_unmap(start, size);
	on_protect(start, size, reads, writes, executes);
}

static void before_syscall(ThreadId id, UInt number, UWord *arguments, UInt argument_count)
{
	if (number == __NR_execve || number == __NR_execveat)
		pmu_report_all();
	if (number == __NR_prctl && arguments[0] == WIRE_READ_OWN_COUNTS &&
	    VG_(am_is_valid_for_client)(arguments[1], SIM_EVENT_COUNT * sizeof(uint64_t),
					VKI_PROT_WRITE))
		pmu_read((uint64_t *)arguments[1]);
}

static void after_syscall(ThreadId id, UInt number, UWord *arguments, UInt argument_count,
			  SysRes result)
{
	if (sr_isError(result))
		return;
	if (number == __NR_madvise && arguments[2] == MADV_DONTNEED)
		on_unmap(arguments[0], arguments[1]);
}

// Reading each library's debugging data takes most of a short run, and only unwinding needs it.
// The core has no option for that, so the linker sends its call here.
ULong read_debug_info(Addr start, Bool is_valgrinds,
		      Int fd) __asm__("__real_vgPlain_di_notify_mmap");
ULong read_debug_info_if_needed(Addr start, Bool is_valgrinds,
				Int fd) __asm__("__wrap_vgPlain_di_notify_mmap");
ULong read_debug_info_if_needed(Addr start, Bool is_valgrinds, Int fd)
{
	return settings.wants_stacks ? read_debug_info(start, is_valgrinds, fd) : 0;
}

static void introduce(void)
{
	VG_(details_name)("perfguard-sim");
	VG_(details_version)(PERFGUARD_VERSION);
	VG_(details_description)("a simulated PMU");
	VG_(details_copyright_author)("Part of perfguard, under the GNU GPL, version 2 or later.");
	VG_(details_bug_reports_to)("the perfguard project");
	VG_(details_avg_translation_sizeB)(300);

	VG_(basic_tool_funcs)(start, instrument, finish);
	VG_(needs_command_line_options)(read_option, print_usage, print_usage);
	VG_(needs_syscall_wrapper)(before_syscall, after_syscall);
	VG_(atfork)(before_fork, NULL, in_forked_child);
	VG_(track_pre_thread_first_insn)(on_first_instruction);
	VG_(track_pre_thread_ll_exit)(pmu_end_thread);
	VG_(track_start_client_code)(on_resume);
	VG_(track_stop_client_code)(on_pause);
	VG_(track_new_mem_mmap)(on_map);
	VG_(track_change_mem_mprotect)(on_protect);
	VG_(track_die_mem_munmap)(on_unmap);
	VG_(track_die_mem_brk)(on_unmap);
}

VG_DETERMINE_INTERFACE_VERSION(introduce)
