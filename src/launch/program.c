#include "launch/program.h"

#include "abi/board.h"
#include "base/home.h"
#include "base/proc.h"
#include "base/text.h"
#include "elf/runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

struct error *program_find_agent(char **path, int *fd)
{
	AUTO_FREE char *home = NULL;
	struct error *err = home_find(&home);
	if (err)
		return err;
	*path = xasprintf("%s/" AGENT_FILE, home);
	*fd = open(*path, O_RDONLY | O_CLOEXEC);
	if (*fd < 0)
		return error_hint(
			error_os(errno, "cannot read the agent, %s", *path),
			"It belongs beside the executable: install perfguard, or link to it, rather than copy it.");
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

struct error *program_check_runtime(const struct image *image)
{
	const char *interpreter = image_interpreter(image), *path = image->path;
	if (image_section(image, ".gopclntab", NULL) ||
	    image_section(image, ".note.go.buildid", NULL))
		return error_hint(
			error_new(
				"%s is a Go program, which perfguard cannot guard: it waits without the C library, on stacks that move",
				path),
			"Use Go's own execution tracer, runtime/trace.");
	if (!interpreter)
		return error_hint(
			error_new(
				"%s is statically linked, so perfguard cannot load its agent into it",
				path),
			"Use a dynamically linked build of the program.");
	if (!runtime_is_libc(interpreter))
		return error_hint(error_new("%s is loaded by %s, and perfguard's agent needs glibc",
					    path, interpreter),
				  "Use a build of the program for glibc.");
	return NULL;
}

static struct error *check_privileges(const char *path)
{
	if (gains_privileges(path))
		return error_hint(
			error_new(
				"%s gains privileges when it starts, so the loader will not let perfguard's agent in",
				path),
			"Run perfguard as the user and group that own it, or run a copy of it.");
	return NULL;
}

static struct error *open_program(struct program *program)
{
	struct error *err = image_open(program->path, &program->image);
	if (!err)
		return program_check_runtime(program->image) ?: check_privileges(program->path);
	// A script, or a launcher that we may run but not read.
	if (err->code == ENOEXEC || err->code == EACCES)
		error_free(take(&err));
	return err;
}

struct error *program_find(char **argv, struct program **out, int *status)
{
	AUTO(program_free) struct program *program = xcalloc(1, sizeof(*program));
	program->argv = argv;
	program->agent_fd = -1;
	program->heritage = exec_heritage();
	*status = EXIT_OWN_FAILURE;
	struct error *err = exec_find(argv[0], &program->path, status);
	if (!err)
		err = open_program(program);
	if (!err)
		err = program_find_agent(&program->agent, &program->agent_fd);
	if (!err)
		*out = take(&program);
	return err;
}

void program_free(struct program *program)
{
	image_free(program->image);
	free(program->path);
	free(program->agent);
	close_fd(&program->agent_fd);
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

static void add_to_list(const char *variable, const char *entry)
{
	const char *others = getenv(variable);
	AUTO_FREE char *list =
		others && *others ? xasprintf("%s:%s", others, entry) : xstrdup(entry);
	setenv(variable, list, true);
}

// The loader's lists cannot quote their separators, but they have different ones.
static void preload_agent(const struct program *program, pid_t supervisor)
{
	const char *path = program->agent, *name = text_base_name(path);
	if (!strpbrk(path, " :")) {
		add_to_list("LD_PRELOAD", path);
	} else if (!strpbrk(path, ";:")) {
		AUTO_FREE char *folder = xasprintf("%.*s", (int)(name - path - 1), path);
		add_to_list("LD_LIBRARY_PATH", folder);
		add_to_list("LD_PRELOAD", name);
	} else {
		AUTO_FREE char *alias = xasprintf("/proc/%d/fd/%d", supervisor, program->agent_fd);
		add_to_list("LD_PRELOAD", alias);
	}
}

_Noreturn void program_exec(const struct program *program, const char *setting, pid_t supervisor)
{
	preload_agent(program, supervisor);
	setenv(AGENT_VARIABLE, setting, true);
	exec_become(program->path, program->argv, &program->heritage);
}

struct error *program_spawn(const struct program *program, const char *setting, pid_t supervisor,
			    pid_t *pid)
{
	*pid = exec_fork();
	if (*pid == 0)
		program_exec(program, setting, supervisor);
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
