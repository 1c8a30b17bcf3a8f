#include "guard/inspect/locks.h"

#include "base/file.h"
#include "guard/link/namespace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// glibc's layout is part of its ABI, and these values have held since 2.25. Any other futex may be
// followed by any bytes, so all that can be checked is.
enum {
	MUTEX_CONTENDED = 2,
	MUTEX_KIND_BITS = 0x3f3,
	MOST_MUTEX_USERS = 1 << 16, // Those that wait on a condition count too.
	RWLOCK_WRITE_LOCKED = 3,    // In __readers: the write phase has begun, and a writer has it.
	RWLOCK_CONTENDED = 3,
};

static pid_t mutex_owner(pid_t pid, uint64_t futex)
{
	struct __pthread_mutex_s mutex;
	if (proc_read_memory(pid, futex, &mutex, sizeof(mutex)) != sizeof(mutex))
		return 0;
	// A robust mutex, or one that lends its priority, has its owner in the futex as well.
	bool is_held = mutex.__lock == MUTEX_CONTENDED ||
		       mutex.__lock == (int)(FUTEX_WAITERS | (unsigned)mutex.__owner);
	bool is_mutex = !(mutex.__kind & ~MUTEX_KIND_BITS) && mutex.__nusers &&
			mutex.__nusers < MOST_MUTEX_USERS && mutex.__count < MOST_MUTEX_USERS;
	return is_held && is_mutex ? mutex.__owner : 0;
}

static pid_t rwlock_writer(pid_t pid, uint64_t address)
{
	struct __pthread_rwlock_arch_t lock;
	if (proc_read_memory(pid, address, &lock, sizeof(lock)) != sizeof(lock))
		return 0;
	bool is_held = (lock.__readers & RWLOCK_WRITE_LOCKED) == RWLOCK_WRITE_LOCKED &&
		       (lock.__wrphase_futex | 2) == RWLOCK_CONTENDED &&
		       (lock.__writers_futex | 2) == RWLOCK_CONTENDED;
	return is_held && !lock.__pad3 && !lock.__pad4 ? lock.__cur_writer : 0;
}

// A lock that processes share may be held in another, which then has our PID namespace or none.
static struct owner find_thread(pid_t pid, pid_t theirs, bool is_shared, const char *how)
{
	pid_t tid = theirs > 0 ? namespace_find_thread(pid, theirs) : 0;
	if (tid)
		return (struct owner){ pid, tid, how };
	if (theirs <= 0 || !is_shared || namespace_of(pid) != namespace_of(getpid()))
		return (struct owner){ 0 };
	return (struct owner){ (pid_t)proc_status_number(theirs, "Tgid", 10), theirs, how };
}

struct owner locks_find_owner(pid_t pid, const struct thread_snapshot *snapshot)
{
	if (!thread_is_blocked_in(snapshot, &(long){ SYS_futex }, 1))
		return (struct owner){ 0 };
	uint64_t futex = snapshot->arguments[0];
	bool is_shared = !(snapshot->arguments[1] & FUTEX_PRIVATE_FLAG);
	pid_t owner = mutex_owner(pid, futex);
	if (owner || (uint32_t)snapshot->arguments[2] != RWLOCK_CONTENDED)
		return find_thread(pid, owner, is_shared, "owns the mutex");
	// Readers wait on one word of it, and writers on the next.
	owner = rwlock_writer(pid,
			      futex - offsetof(struct __pthread_rwlock_arch_t, __wrphase_futex))
			?: rwlock_writer(pid, futex - offsetof(struct __pthread_rwlock_arch_t,
							       __writers_futex));
	return find_thread(pid, owner, is_shared, "holds the write lock");
}

bool locks_waits_for_file(const struct thread_snapshot *snapshot)
{
	static const long calls[] = { SYS_flock, SYS_fcntl };
	int command = (int)snapshot->arguments[1];
	return thread_is_blocked_in(snapshot, calls, LENGTH(calls)) &&
	       (snapshot->call == SYS_flock || command == F_SETLKW || command == F_OFD_SETLKW);
}

// Each lock that is held is followed by those that wait for it, which have an arrow:
//	1: FLOCK  ADVISORY  WRITE 812 fe:01:5133 0 EOF
//	1: -> FLOCK  ADVISORY  WRITE 907 fe:01:5133 0 EOF
// A lock that belongs to an open file, and to no process, has -1 for an ID.
struct owner locks_find_file_owner(pid_t pid, const struct thread_snapshot *snapshot)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", pid, (int)snapshot->arguments[0]),
		       *row = NULL;
	struct stat file;
	AUTO(fclose) FILE *rows = stat(path, &file) == 0 ? fopen("/proc/locks", "re") : NULL;
	pid_t holder = 0;
	for (size_t size = 0; rows && getline(&row, &size, rows) > 0;) {
		const char *arrow = strstr(row, "->");
		int process = 0;
		uint64_t inode = 0;
		sscanf(arrow ?: row, "%*s %*s %*s %*s %d %*x:%*x:%" SCNu64, &process, &inode);
		if (!arrow)
			holder = MAX(process, 0);
		else if (inode == file.st_ino && (process == pid || process == -1))
			return (struct owner){ holder, .how = snapshot->call == SYS_flock
								      ? "holds the flock"
								      : "holds the fcntl lock" };
	}
	return (struct owner){ 0 };
}
