// The agent's entry into a program that has its guards built in, whose start-up code has loaded it.
#include "abi/injection.h"
#include "agent/bindings.h"
#include "agent/interpose.h"
#include "agent/libc.h"
#include "agent/modules.h"
#include "agent/plans.h"
#include "agent/shared.h"
#include "agent/spawn.h"
#include "agent/start.h"
#include "agent/supervisor.h"
#include "agent/units.h"

#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

// "SETTING STORE". With it, a program that runs itself again shares its supervisor. It is not
// AGENT_VARIABLE, which would have the agent patch code.
#define SHARING_VARIABLE "PERFGUARD_INJECTED"

void perfguard_start_injected(void) __attribute__((visibility("default")));

struct moved_functions moved;
static const struct injection *program;

static void *find_moved(const char *name)
{
	static const char *const libraries[] = { LIBC_SO, LIBDL_SO, LIBPTHREAD_SO };
	void *function = NULL;
	for (size_t i = 0; i < LENGTH(libraries) && !function; i++)
		function = bindings_find(libraries[i], name, &(struct code_range){ 0 });
	return function;
}

static void find_all_moved(void)
{
#define X(name) moved.name = find_moved(#name);
	MOVED_FUNCTIONS(X)
#undef X
}

static void complain(const char *reason)
{
	static char start[] = "perfguard: the program goes unguarded, because ";
	const struct iovec parts[] = { { start, sizeof(start) - 1 },
				       { (char *)reason, strlen(reason) },
				       { "\n", 1 } };
	// A pipe that is full would block the program, and one with no reader would kill it.
	struct pollfd output = { STDERR_FILENO, POLLOUT };
	if (SYS(poll, &output, 1, 0) == 1 && output.revents == POLLOUT)
		SYS(writev, STDERR_FILENO, parts, LENGTH(parts));
}

static const struct injection *injection_of(const struct dl_phdr_info *module)
{
	return injection_find(module->dlpi_phdr, module->dlpi_phnum, modules_segment_bytes, module);
}

// The loader's lock is held, so no two threads are here at once.
static int link_module(struct dl_phdr_info *module, size_t size, void *is_first)
{
	static unsigned long long loads_seen;
	if (*(bool *)is_first && module->dlpi_adds == loads_seen)
		return 1;
	*(bool *)is_first = false;
	loads_seen = module->dlpi_adds;

	struct module_id id = modules_id_of(module);
	shared_unmap_plan(
		plans_choose(&(struct module){ .bias = module->dlpi_addr, .id = id }, PHASE_GUARD));
	const struct injection *injection = injection_of(module);
	if (injection && !injection->slot_offset && injection->version == program->version &&
	    injection->profile_hash == program->profile_hash &&
	    bindings_write(module, &injection->marker_hook, (uintptr_t)units_marker_hook))
		bindings_write(module, &injection->slot_offset, arch_thread_offset(&thread.slot));
	return 0;
}

static void link_modules(void)
{
	dl_iterate_phdr(link_module, &(bool){ true });
}

// A shell has a getenv and a setenv of its own, which are not ready yet.
static char **find_variable(char **environment, const char *prefix)
{
	while (*environment && strncmp(*environment, prefix, strlen(prefix)) != 0)
		environment++;
	return environment;
}

static const char *value_of(const char *prefix)
{
	const char *entry = *find_variable(environ, prefix);
	return entry ? entry + strlen(prefix) : "";
}

static void share_supervisor(const char *setting, const char *store)
{
	size_t count = 0;
	while (environ[count])
		count++;
	size_t size = (count + 2) * sizeof(*environ) + sizeof(SHARING_VARIABLE "= ") +
		      strlen(setting) + strlen(store);
	char **larger = agent_alloc(size);
	if (!larger)
		return;
	char *entry = (char *)(larger + count + 2);
	stpcpy(stpcpy(stpcpy(stpcpy(entry, SHARING_VARIABLE "="), setting), " "), store);
	memcpy(larger, environ, count * sizeof(*environ));
	*find_variable(larger, SHARING_VARIABLE "=") = entry;
	environ = larger;
}

static bool join_inherited(const char *store, const struct module_id *id)
{
	char setting[SETTING_SIZE] = "";
	const char *value = value_of(SHARING_VARIABLE "="), *space = strchr(value, ' ');
	if (!space || space - value >= SETTING_SIZE || strcmp(space + 1, store) != 0)
		return false;
	memcpy(setting, value, space - value);
	return supervisor_join(setting, id) == ADMITTED;
}

static bool join(void)
{
	const char *store = value_of(STORE_VARIABLE "=");
	struct module_id id = modules_executable_id();
	char setting[SETTING_SIZE];
	if (join_inherited(store, &id))
		return true;
	const char *obstacle = spawn_supervisor(store, setting);
	if (obstacle)
		complain(obstacle);
	if (obstacle || supervisor_join(setting, &id) != ADMITTED)
		return false;
	share_supervisor(setting, store);
	return true;
}

// Its caller keeps errno.
void perfguard_start_injected(void)
{
	if (agent.board) // `perfguard run` is guarding it already.
		return;
	struct dl_phdr_info executable = bindings_executable();
	program = injection_of(&executable);
	if (!program || program->version != ABI_VERSION) {
		complain("another version of perfguard injected it. Inject it again.");
		return;
	}
	find_all_moved();
	if (!join())
		return;
	start_joined();
	agent.is_injected = true;
	agent_set_phase(PHASE_GUARD);
	if (!interpose_install(link_modules)) {
		complain("its calls of the C library cannot be diverted. Use 'perfguard run'.");
		return;
	}
	link_modules();
	units_prepare(); // Only now can a unit start.
}
