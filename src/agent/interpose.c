#include "agent/interpose.h"

#include "agent/bindings.h"
#include "agent/libc.h"
#include "agent/units.h"
#include "agent/wrappers.h"

#include <poll.h>

// Every hook here ends in a tail call. The wrappers know a wait by the return address, dlsym knows
// its caller by it too, and a seventh argument stays where it lies.
typedef long import_hook(long, long, long, long, long, long);

// How the C library takes a thread_local's destructor.
typedef int thread_atexit(void (*destructor)(void *), void *argument, void *module);

#define OTHER_CALLS(X) \
	X(exit) X(dlsym) X(__read_chk) X(__recv_chk) X(__recvfrom_chk) X(__poll_chk) X(__ppoll_chk)

static struct {
#define X(name) import_hook *name;
	OTHER_CALLS(X)
#undef X
} originals;

static import_hook
	*forward_to[CALL_COUNT]; // The wrapper, or the original if the profile needs none.
static void (*follow_loads)(void);
static pthread_key_t exit_key;
static __thread bool is_registered __attribute__((tls_model("initial-exec")));

static void thread_exits(void *unused)
{
	units_thread_exits();
}

static void process_exits(void *unused)
{
	units_process_exits();
}

// A thread ends inside the C library, where only a key's destructor can tell us.
__attribute__((cold, noinline)) static void register_thread(void)
{
	is_registered = true;
	if (moved.pthread_setspecific)
		moved.pthread_setspecific(exit_key, &exit_key);
}

#define X(name, made)                                                         \
	static long to_##name(long a, long b, long c, long d, long e, long f) \
	{                                                                     \
		if (UNLIKELY(!is_registered))                                 \
			register_thread();                                    \
		return forward_to[CALL_##name](a, b, c, d, e, f);             \
	}
LIBC_CALLS(X)
#undef X

static long around_exit(long status, long b, long c, long d, long e, long f)
{
	units_process_exits();
	return originals.exit(status, b, c, d, e, f);
}

// dlopen cannot be hooked instead: it searches the RUNPATH of the module that it returns to.
static long around_dlsym(long handle, long name, long c, long d, long e, long f)
{
	follow_loads();
	return originals.dlsym(handle, name, c, d, e, f);
}

// What _FORTIFY_SOURCE calls instead. These would go on inside the C library, out of our sight.
static long around___read_chk(long fd, long buffer, long size, long room, long e, long f)
{
	if ((size_t)size > (size_t)room)
		return originals.__read_chk(fd, buffer, size, room, e, f);
	return to_read(fd, buffer, size, 0, 0, 0);
}

static long around___recv_chk(long fd, long buffer, long size, long room, long flags, long f)
{
	if ((size_t)size > (size_t)room)
		return originals.__recv_chk(fd, buffer, size, room, flags, f);
	return to_recv(fd, buffer, size, flags, 0, 0);
}

static long around___recvfrom_chk(long fd, long buffer, long size, long room, long flags, long from,
				  long from_size)
{
	if ((size_t)size > (size_t)room)
		return originals.__recvfrom_chk(fd, buffer, size, room, flags, from);
	return to_recvfrom(fd, buffer, size, flags, from, from_size);
}

static bool overflows(long count, long room)
{
	return (size_t)count > (size_t)room / sizeof(struct pollfd);
}

static long around___poll_chk(long fds, long count, long timeout, long room, long e, long f)
{
	if (overflows(count, room))
		return originals.__poll_chk(fds, count, timeout, room, e, f);
	return to_poll(fds, count, timeout, 0, 0, 0);
}

static long around___ppoll_chk(long fds, long count, long timeout, long mask, long room, long f)
{
	if (overflows(count, room))
		return originals.__ppoll_chk(fds, count, timeout, mask, room, f);
	return to_ppoll(fds, count, timeout, mask, 0, 0);
}

static bool needs_wrapper(enum libc_call call)
{
	return rules_need_wrapper(&agent.board->rules, call, agent.board->stops_by_ptrace);
}

// Before glibc 2.34 libpthread had some of the calls, and came first in the search.
static void *find_original(void *libc, const char *name)
{
	void *threads = moved.dlopen(LIBPTHREAD_SO, RTLD_LAZY | RTLD_NOLOAD);
	return moved.dlsym(threads ?: libc, name);
}

bool interpose_install(void (*after_load)(void))
{
#define X(name, made) to_##name,
	static import_hook *const hooks[] = { LIBC_CALLS(X) };
#undef X
	void *libc = moved.dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	thread_atexit *at_thread_exit = libc ? moved.dlsym(libc, "__cxa_thread_atexit_impl") : NULL;
	if (!at_thread_exit ||
	    (moved.pthread_key_create && moved.pthread_key_create(&exit_key, thread_exits) != 0))
		return false;
	follow_loads = after_load;
	// The first thing that exit does, even when it is the C library that calls it after main.
	at_thread_exit(process_exits, NULL, &exit_key);

	struct redirection list[CALL_COUNT + sizeof(originals) / sizeof(import_hook *)],
		*end = list;
	for (enum libc_call call = 0; call < CALL_COUNT; call++) {
		void *original =
			call_is_notification(call) ? NULL : find_original(libc, call_name(call));
		agent.originals[call] = original;
		forward_to[call] = needs_wrapper(call) ? (void *)wrappers[call] : original;
		if (original && needs_wrapper(call))
			*end++ =
				(struct redirection){ (uintptr_t)original, (uintptr_t)hooks[call] };
	}
#define X(name)                                                           \
	if ((originals.name = moved.dlsym(libc, #name)))                  \
		*end++ = (struct redirection){ (uintptr_t)originals.name, \
					       (uintptr_t)around_##name };
	OTHER_CALLS(X)
#undef X
	moved.dlerror(); // An older C library lacks some of them.
	return bindings_redirect(list, end - list);
}
