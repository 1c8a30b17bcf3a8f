#include "model/store/secure.h"

#include "base/file.h"
#include "base/text.h"
#include "model/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

// Linux's own limit on the symbolic links in a path.
enum { MOST_LINKS = 40 };

static bool is_own_file(const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_nlink == 1 && status->st_uid == geteuid();
}

// SQLite opens its side files when it needs them, which may be long after we have looked.
static int open_if_own(const char *path, int flags, int mode)
{
	AUTO_FD int fd = open(path, flags, mode);
	struct stat status;
	if (fd < 0 || (flags & O_ACCMODE) == O_RDONLY ||
	    (fstat(fd, &status) == 0 && is_own_file(&status)))
		return take_fd(&fd);
	close_fd(&fd);
	errno = EPERM;
	return -1;
}

// SQLite does not promise that any build of it lets a call be replaced.
static struct error *restrict_sqlite_open(void)
{
	enum { VFS_WITH_SYSTEM_CALLS = 3 };
	sqlite3_vfs *files = sqlite3_vfs_find(NULL);
	if (files->iVersion < VFS_WITH_SYSTEM_CALLS || !files->xSetSystemCall ||
	    files->xSetSystemCall(files, "open", (sqlite3_syscall_ptr)open_if_own) != SQLITE_OK)
		return error_new("this build of SQLite cannot be kept from other users' files");
	return NULL;
}

// Like realpath, but it follows only the links that we or root made.
static struct error *resolve_folder(const char *path, char **out)
{
	AUTO_FREE char *reached = path[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
	AUTO_FREE char *ahead = xstrdup(path);
	int links = 0;
	for (char *rest = ahead, *name; reached && (name = strsep(&rest, "/"));) {
		AUTO_FREE char *next = xasprintf("%s/%s", reached, name);
		struct stat status;
		if (lstat(next, &status) < 0)
			return error_os(errno, "the folder %s", name);
		if (!S_ISLNK(status.st_mode)) {
			free(reached);
			reached = realpath(next, NULL);
			continue;
		}
		if (status.st_uid != 0 && status.st_uid != geteuid())
			return error_new("%s is another user's symbolic link", name);
		AUTO_FREE char *target = file_read_link("%s", next);
		if (!target || ++links > MOST_LINKS)
			return error_os(ELOOP, "the link %s", name);
		rest = xasprintf("%s/%s", target, rest ? rest : "");
		free(ahead);
		ahead = rest;
		if (target[0] == '/')
			reached[1] = '\0';
	}
	if (!reached)
		return error_os(errno, "its folder");
	*out = take(&reached);
	return NULL;
}

static struct error *check_files(const char *path)
{
	AUTO_FD int fd =
		open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0600);
	struct stat status;
	if (fd < 0 && errno == ELOOP)
		return error_new("it is a symbolic link");
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_os(errno, "cannot open it");
	if (!is_own_file(&status))
		return error_new("it must be a regular file of your own, with no other link to it");
	// The mode of a store that is in use was its owner's choice, but an empty file's was not.
	if (!status.st_size)
		fchmod(fd, 0600);
	static const char *const side_files[] = { "-wal", "-shm", "-journal" };
	for (size_t i = 0; i < LENGTH(side_files); i++) {
		AUTO_FREE char *side = xasprintf("%s%s", path, side_files[i]);
		if (lstat(side, &status) == 0 && !is_own_file(&status))
			return error_new("%s is a link, or another user's", side);
	}
	return NULL;
}

struct error *secure_store_files(const char *path, char **real_path)
{
	const char *name = text_base_name(path);
	AUTO_FREE char *folder = xasprintf("%.*s", (int)(name - path), path), *real_folder = NULL;
	struct error *err = resolve_folder(folder, &real_folder);
	AUTO_FREE char *real = err ? NULL : xasprintf("%s/%s", real_folder, name);
	if (!err)
		err = database_check_path(real) ?: restrict_sqlite_open() ?: check_files(real);
	if (err)
		return error_wrap(err, "cannot write the store %s", path);
	*real_path = take(&real);
	return NULL;
}
