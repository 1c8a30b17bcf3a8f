#include "agent/environment.h"

#include "abi/preload.h"
#include "agent/bindings.h"
#include "agent/probe.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define SETTING_PREFIX AGENT_VARIABLE "="

static char setting_entry[192], agent_path[PATH_MAX];
static const char *loaded_as; // Our name in LD_PRELOAD.

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

// The last such entry before `end`, which may be NULL.
static char *const *find_entry(char *const *environment, char *const *end, const char *prefix)
{
	char *const *found = NULL;
	for (; environment && environment != end && *environment; environment++)
		if (starts_with(*environment, prefix))
			found = environment;
	return found;
}

static int find_own_name(struct dl_phdr_info *module, size_t size, void *unused)
{
	if (bindings_segment_at(module, (uintptr_t)&agent))
		loaded_as = module->dlpi_name;
	return loaded_as != NULL;
}

const char *environment_read(char **environment)
{
	char *const *entry = find_entry(environment, NULL, SETTING_PREFIX);
	if (!entry || strlen(*entry) >= sizeof(setting_entry) ||
	    !dl_iterate_phdr(find_own_name, NULL))
		return NULL;
	memcpy(setting_entry, *entry, strlen(*entry));
	if (starts_with(loaded_as, PRELOAD_FD_PREFIX)) {
		SYS(readlink, loaded_as, agent_path, sizeof(agent_path) - 1);
		int fd = 0;
		for (const char *digit = loaded_as + strlen(PRELOAD_FD_PREFIX); *digit; digit++)
			fd = 10 * fd + (*digit - '0');
		SYS(close, fd);
	} else {
		memcpy(agent_path, loaded_as, strnlen(loaded_as, sizeof(agent_path) - 1));
	}
	return setting_entry + strlen(SETTING_PREFIX);
}

const char *environment_agent_path(void)
{
	return agent_path;
}

const char *environment_search_path(void)
{
	char *const *entry = find_entry(environ, NULL, "PATH=");
	return entry ? *entry + strlen("PATH=") : "";
}

// Some runtimes look for the auxiliary vector just after the first NULL. Two entries fewer leave
// room there for one item, and we make it one that they ignore.
static void remove_entries(char **environment, const char *first, const char *second)
{
	char **kept = environment, **next = environment;
	for (; *next; next++)
		if (*next != first && *next != second)
			*kept++ = *next;
	*kept = NULL;
	if (next - kept == 2)
		kept[1] = (char *)AT_IGNORE;
}

// A launcher without the agent may have kept only one LD_PRELOAD, with the user's libraries in it.
static char *clean_preload(char **environment)
{
	char *const *entry = find_entry(environment, NULL, PRELOAD_PREFIX);
	size_t length = entry ? strlen(*entry) : 0, own_length = strlen(loaded_as);
	if (length < strlen(PRELOAD_PREFIX) + own_length)
		return NULL;
	char *own = *entry + length - own_length;
	if (strcmp(own, loaded_as) != 0)
		return NULL;
	if (own == *entry + strlen(PRELOAD_PREFIX) ||
	    find_entry(environment, entry, PRELOAD_PREFIX))
		return *entry;
	memset(own - 1, 0, own_length + 1);
	return NULL;
}

void environment_clean(char **environment)
{
	char *setting = *find_entry(environment, NULL, SETTING_PREFIX);
	char *preload = clean_preload(environment);
	remove_entries(environment, setting, preload);
	if (environ && environ != environment) // An earlier constructor has called setenv.
		remove_entries(environ, setting, preload);
	// /proc/self/environ shows the text itself.
	memset(setting, 0, strlen(setting));
	if (preload)
		memset(preload, 0, strlen(preload));
}

// -1 if the kernel would fail the call with EFAULT.
static long count_entries(char *const *environment)
{
	long count = 0;
	for (; environment; count++) {
		if (!probe_is_readable(&environment[count], sizeof(*environment)))
			return -1;
		if (!environment[count])
			break;
		if (!probe_is_string(environment[count]))
			return -1;
	}
	return count;
}

// A signal handler may exec on a small stack, so little is taken of it. But in a child of vfork,
// memory that is mapped stays with the parent.
static long exec_with(const char *path, char *const *argv, char *const *environment, size_t count,
		      const char *agent_name)
{
	enum { MOST_ON_STACK = 1536 };
	char *const *found = find_entry(environment, NULL, PRELOAD_PREFIX);
	const char *users = found ? *found : PRELOAD_PREFIX;
	size_t size =
		(count + 3) * sizeof(char *) + strlen(users) + strlen(agent_name) + sizeof(":");
	char **entries = size <= MOST_ON_STACK ? __builtin_alloca(size) : agent_alloc(size);
	if (!entries)
		return -E2BIG;
	char *preload = (char *)(entries + count + 3);
	stpcpy(stpcpy(stpcpy(preload, users), found ? ":" : ""), agent_name);
	if (count)
		memcpy(entries, environment, count * sizeof(*entries));
	memcpy(entries + count, (char *[]){ preload, setting_entry, NULL }, 3 * sizeof(*entries));
	long result = arch_syscall(SYS_execve, (long)path, (long)argv, (long)entries, 0, 0, 0);
	if (size > MOST_ON_STACK)
		SYS(munmap, entries, size);
	return result;
}

static long exec_by_descriptor(const char *path, char *const *argv, char *const *environment,
			       size_t count)
{
	long fd = SYS(openat, AT_FDCWD, agent_path, O_RDONLY);
	if (fd < 0)
		return -E2BIG;
	char alias[32] = PRELOAD_FD_PREFIX, *end = alias + strlen(PRELOAD_FD_PREFIX);
	for (long rest = fd; rest >= 10; rest /= 10)
		end++;
	for (long rest = fd; end >= alias + strlen(PRELOAD_FD_PREFIX); rest /= 10)
		*end-- = (char)('0' + rest % 10);
	long result = exec_with(path, argv, environment, count, alias);
	SYS(close, fd);
	return result;
}

long environment_exec(const char *path, char *const *argv, char *const *environment)
{
	long count = count_entries(environment);
	// With a setting of its own, another perfguard is starting the program.
	if (count < 0 || find_entry(environment, NULL, SETTING_PREFIX))
		return -E2BIG;
	if (strpbrk(agent_path, PRELOAD_SEPARATORS))
		return exec_by_descriptor(path, argv, environment, count);
	return exec_with(path, argv, environment, count, agent_path);
}
