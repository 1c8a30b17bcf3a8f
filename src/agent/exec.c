#include "agent/exec.h"

#include "agent/bindings.h"
#include "agent/environment.h"
#include "agent/filters.h"
#include "agent/probe.h"

#include <fcntl.h>
#include <gnu/lib-names.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_INTERPRETERS = 4, SCRIPT_LINE_SIZE = 256 }; // As the kernel has them.

static uint8_t *site, original[ARCH_JUMP_SIZE];
static long first_pid; // The process that was started with the agent, and not forked.
static struct stat own_file;

static size_t read_fd(const void *fd, void *buffer, size_t size, uint64_t offset)
{
	long got = SYS(pread64, *(const long *)fd, buffer, size, offset);
	return MAX(got, 0);
}

// What the kernel would run for a path.
struct candidate {
	struct stat file;
	enum obstacle obstacle;
};

// Returns the interpreter, which lies in `line`, or NULL if it is not a script.
static const char *examine_file(const char *path, char line[SCRIPT_LINE_SIZE],
				struct candidate *out)
{
	*out = (struct candidate){ .obstacle = OBSTACLE_FOREIGN };
	if (SYS(newfstatat, AT_FDCWD, path, &out->file) < 0 || !S_ISREG(out->file.st_mode))
		return NULL;
	long fd = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		out->obstacle = OBSTACLE_STATIC; // It cannot be read, so assume the worst.
		return NULL;
	}
	line[read_fd(&fd, line, SCRIPT_LINE_SIZE - 1, 0)] = '\0';
	out->obstacle = preload_find_obstacle(read_fd, &fd);
	SYS(close, fd);
	if (strncmp(line, "#!", 2) != 0)
		return NULL;
	char *interpreter = line + 2 + strspn(line + 2, " \t");
	interpreter[strcspn(interpreter, " \t\n")] = '\0';
	return interpreter;
}

static struct candidate examine(const char *path)
{
	struct candidate candidate;
	char line[SCRIPT_LINE_SIZE];
	for (int i = 0; (path = examine_file(path, line, &candidate)) && i < MOST_INTERPRETERS; i++)
		continue;
	return candidate;
}

enum obstacle exec_find_obstacle(const char *path)
{
	return examine(path).obstacle;
}

static bool is_runnable(const char *path)
{
	struct stat file = { 0 };
	return SYS(newfstatat, AT_FDCWD, path, &file) == 0 && S_ISREG(file.st_mode) &&
	       (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
}

static bool is_command(const char *word)
{
	if (strchr(word, '/'))
		return is_runnable(word);
	const char *folders = environment_search_path();
	char path[256];
	for (size_t length; *folders; folders += length + (folders[length] == ':')) {
		length = strcspn(folders, ":");
		if (length + strlen(word) + sizeof("/") > sizeof(path))
			continue;
		memcpy(path, folders, length);
		stpcpy(stpcpy(path + length, "/"), word);
		if (is_runnable(path))
			return true;
	}
	return false;
}

static bool names_command(char *const *argv)
{
	for (size_t i = 0; probe_is_readable(&argv[i], sizeof(*argv)) && probe_is_string(argv[i]);
	     i++)
		if (i && is_command(argv[i]))
			return true;
	return false;
}

// The loader ignores LD_PRELOAD if the user or group changes.
static bool changes_user(const struct stat *file)
{
	long user = file->st_mode & S_ISUID ? file->st_uid : SYS(geteuid);
	long group = file->st_mode & S_ISGID ? file->st_gid : SYS(getegid);
	return user != SYS(getuid) || group != SYS(getgid);
}

// A launcher starts the program before anything is served. What a server starts is its helper.
static bool starts_helpers(void)
{
	return agent.board && agent.header->has_served[agent.executable] &&
	       SYS(getpid) != first_pid;
}

static bool is_own_file(const struct stat *file)
{
	return file->st_dev == own_file.st_dev && file->st_ino == own_file.st_ino;
}

__attribute__((noinline)) static bool should_get_agent(const char *path, char *const *argv)
{
	if ((agent.board && agent.board->phase == PHASE_OFF) || !filters_allow_start())
		return false;
	struct candidate candidate = examine(path);
	if (candidate.obstacle == OBSTACLE_FOREIGN || changes_user(&candidate.file) ||
	    (starts_helpers() && !is_own_file(&candidate.file)))
		return false;
	// These cannot take our entries away again, or choose whom to pass them to. So they get
	// them only if they look like launchers, as gosu and tini do.
	if (candidate.obstacle == OBSTACLE_STATIC || candidate.obstacle == OBSTACLE_GO)
		return names_command(argv) &&
		       !strpbrk(environment_agent_path(), PRELOAD_SEPARATORS);
	return candidate.obstacle == OBSTACLE_NONE;
}

// After chroot or setuid it may not be, and the next loader would complain on standard error.
static bool is_agent_readable(void)
{
	bool is_readable = SYS(faccessat, AT_FDCWD, environment_agent_path(), R_OK) == 0;
	if (!is_readable && agent.board && !agent.header->has_served[agent.executable])
		agent_count_trouble(TROUBLE_UNREADABLE_AGENT);
	return is_readable;
}

static int execve_hook(const char *path, char *const *argv, char *const *environment)
{
	long result = should_get_agent(path, argv) && is_agent_readable()
			      ? environment_exec(path, argv, environment)
			      : -E2BIG;
	if (result == -E2BIG)
		result = arch_syscall(SYS_execve, (long)path, (long)argv, (long)environment, 0, 0,
				      0);
	errno = (int)-result;
	return -1;
}

static bool write_site(const struct code_map *map, bool is_live,
		       const uint8_t bytes[ARCH_JUMP_SIZE])
{
	struct code_writer writer = { map, is_live };
	bool is_written = pages_write_site(&writer, site, bytes);
	pages_finish_writing(&writer);
	return is_written;
}

// The jump covers just one instruction, so it is safe whatever other threads are doing.
bool exec_hook(bool is_live)
{
	first_pid = SYS(getpid);
	SYS(newfstatat, AT_FDCWD, "/proc/self/exe", &own_file);
	struct code_range code;
	uint8_t *function = bindings_find(LIBC_SO, "execve", &code), jump[ARCH_JUMP_SIZE];
	site = function ? arch_system_call_site(function, SYS_execve) : NULL;
	if (site && !arch_can_jump((uintptr_t)site, (uintptr_t)execve_hook))
		site = NULL;
	if (!site)
		return false;
	memcpy(original, site, ARCH_JUMP_SIZE);
	arch_encode_jump(jump, (uintptr_t)site, (uintptr_t)execve_hook);
	return write_site(&(struct code_map){ &code, 1 }, is_live, jump);
}

void exec_unhook(const struct code_map *map, bool is_live)
{
	if (site && write_site(map, is_live, original))
		site = NULL;
}
