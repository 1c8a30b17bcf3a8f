#include "guard/enter/program.h"

#include "abi/board.h"
#include "abi/preload.h"
#include "base/home.h"
#include "base/proc.h"
#include "base/relay.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "guard/tracee/target.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

struct error *program_find_agent(char **path)
{
	AUTO_FREE char *home = NULL;
	struct error *err = home_find(&home);
	if (err)
		return err;
	AUTO_FREE char *agent = xasprintf("%s/" AGENT_FILE, home);
	if (access(agent, R_OK) < 0)
		return error_hint(
			error_os(errno, "cannot read the agent, %s", agent),
			"It belongs beside the executable: install perfguard, or link to it, rather than copy it.");
	*path = take(&agent);
	return NULL;
}

static bool gains_privileges(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return false;
	return ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	       ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
	       (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static size_t read_image(const void *file, void *buffer, size_t size, uint64_t offset)
{
	const struct image *image = file;
	offset = MIN(offset, image->size);
	size = MIN(size, image->size - offset);
	memcpy(buffer, image->data + offset, size);
	return size;
}

struct error *program_check_runtime(const struct image *image, bool preloads)
{
	const char *path = image->path;
	enum obstacle obstacle = preload_find_obstacle(read_image, image);
	if (obstacle == OBSTACLE_GO)
		return error_hint(
			error_new(
				"%s is a Go program, which perfguard cannot guard: it waits without the C library, on stacks that move",
				path),
			"Use Go's own execution tracer, runtime/trace.");
	if (obstacle == OBSTACLE_STATIC)
		return error_hint(
			error_new(
				"%s is statically linked, so perfguard cannot load its agent into it",
				path),
			"Use a dynamically linked build of the program.");
	if (obstacle == OBSTACLE_OTHER_LIBC)
		return error_hint(error_new("%s is loaded by %s, and perfguard's agent needs glibc",
					    path, image_interpreter(image) ?: "an unknown loader"),
				  "Use a build of the program for glibc.");
	if (preloads && obstacle == OBSTACLE_SANITIZER)
		return error_hint(
			error_new(
				"%s is built with a sanitizer, which lets no library load before its own",
				path),
			"Start it by itself, and use 'perfguard attach PID'.");
	if (preloads && gains_privileges(path))
		return error_hint(
			error_new(
				"%s gains privileges when it starts, so the loader will not let perfguard's agent in",
				path),
			"Run perfguard as the user and group that own it, or run a copy of it.");
	return NULL;
}

struct error *program_identify(pid_t pid, struct image **executable)
{
	pid_t leader = (pid_t)proc_status_number(pid, "Tgid", 10);
	if (leader && leader != pid)
		return error_hint(error_new("%d is a thread, not a process", pid),
				  "Attach to its process, %d.", leader);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", target_live_thread(pid));
	AUTO_FREE char *path = target_executable(pid);
	if (!path)
		return target_refusal(pid, errno);
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(link, &image);
	if (err)
		return err;
	free(image->path);
	image->path = take(&path);
	err = program_check_runtime(image, false);
	if (!err)
		*executable = take(&image);
	return err;
}

static struct error *open_program(struct program *program)
{
	struct error *err = image_open(program->path, &program->image);
	if (!err)
		return program_check_runtime(program->image, true);
	// A script, or a launcher that we may run but not read.
	if (err->code == ENOEXEC || err->code == EACCES)
		error_free(take(&err));
	return err;
}

struct error *program_find(char **argv, struct program **out, int *status)
{
	AUTO(program_free) struct program *program = xcalloc(1, sizeof(*program));
	program->argv = argv;
	program->signals = exec_inherited_signals();
	*status = EXIT_OWN_FAILURE;
	struct error *err = exec_find(argv[0], &program->path, status);
	if (!err)
		*out = take(&program);
	return err;
}

struct error *program_check(struct program *program)
{
	return open_program(program) ?: program_find_agent(&program->agent);
}

void program_free(struct program *program)
{
	image_free(program->image);
	free(program->path);
	free(program->agent);
	free(program);
}

static bool imports_any(const struct image *image, const char *const *symbols)
{
	for (; *symbols; symbols++)
		if (image_imports(image, *symbols))
			return true;
	return false;
}

static bool could_be_launcher(const struct program *program, const struct profile *profile)
{
	static const char *const starts[] = { "execve",	     "execv",	     "execvp", "execvpe",
					      "execl",	     "execlp",	     "execle", "fexecve",
					      "posix_spawn", "posix_spawnp", "system", NULL };
	static const char *const serves[] = { "listen", "accept", "accept4", NULL };
	const char *wanted = text_base_name(profile->modules.items[0].path);
	for (char **argument = program->argv + 1; *argument; argument++) {
		AUTO_FREE char *path = NULL;
		AUTO_FREE char *real = exec_search(*argument, &path) ? NULL : realpath(path, NULL);
		if (real && strcmp(text_base_name(real), wanted) == 0)
			return true;
	}
	return imports_any(program->image, starts) &&
	       (!imports_any(program->image, serves) ||
		strcmp(text_base_name(program->path), profile->launcher) == 0);
}

struct error *program_check_profile(const struct program *program, const struct profile *profile)
{
	const struct profile_module *learned = &profile->modules.items[0];
	if (!program->image || module_id_equal(&program->image->id, &learned->id))
		return NULL;
	AUTO_FREE char *real = realpath(program->path, NULL);
	struct error *err;
	if (real && strcmp(text_base_name(real), text_base_name(learned->path)) == 0)
		err = error_new(
			"the profile is of another build of %s: it has ID %s, and this one %s",
			program->path, module_id_text(&learned->id).text,
			module_id_text(&program->image->id).text);
	else if (!could_be_launcher(program, profile))
		err = error_new("the profile is of %s, not of %s", learned->path, program->path);
	else
		return NULL;
	return error_hint(err,
			  "Make a profile of this one with 'perfguard learn -o PROFILE -- %s ...'.",
			  program->argv[0]);
}

// As abi/preload.h says. The result lasts until the exec.
static char **add_agent(const struct program *program, const char *setting)
{
	const char *users = getenv("LD_PRELOAD"), *agent = program->agent;
	if (strpbrk(agent, PRELOAD_SEPARATORS))
		agent = xasprintf(PRELOAD_FD_PREFIX "%d", open(agent, O_RDONLY));
	string_vec entries = { 0 };
	for (char **entry = environ; entry && *entry; entry++)
		vec_push(&entries, *entry);
	vec_push(&entries,
		 xasprintf(PRELOAD_PREFIX "%s%s%s", users ?: "", users ? ":" : "", agent));
	vec_push(&entries, xasprintf(AGENT_VARIABLE "=%s", setting));
	vec_push(&entries, NULL);
	return entries.items;
}

_Noreturn void program_exec(const struct program *program, const char *setting)
{
	environ = add_agent(program, setting);
	exec_become(program->path, program->argv, &program->signals);
}

struct error *program_spawn(const struct program *program, const char *setting, pid_t *pid)
{
	*pid = relay_fork();
	if (*pid == 0)
		program_exec(program, setting);
	return *pid < 0 ? error_os(errno, "cannot start %s", program->path) : NULL;
}

void program_leave_descriptors(void)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null, STDIN_FILENO);
	dup2(null, STDOUT_FILENO);
	AUTO_VEC u32_vec fds = proc_list("/proc/self/fd");
	VEC_EACH(fd, &fds) // Whatever we opened ourselves is closed on exec.
		if (*fd > STDERR_FILENO && fcntl((int)*fd, F_GETFD) == 0)
			close((int)*fd);
}
