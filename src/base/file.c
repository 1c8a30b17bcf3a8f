#include "base/file.h"

#include "base/text.h"
#include "base/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/stat.h>

struct error *file_read(const char *path, size_t limit, char **contents, size_t *size)
{
	enum { CHUNK = 65536 };
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_os(errno, "cannot open %s", path);
	AUTO_VEC VEC(char) text = { 0 };
	for (ssize_t got = 1; got;) {
		got = TEMP_FAILURE_RETRY(read(fd, vec_extend(&text, CHUNK), CHUNK));
		if (got < 0)
			return error_os(errno, "cannot read %s", path);
		text.count -= CHUNK - got;
		if (text.count > limit)
			return error_new("%s is larger than the limit of %zu MiB", path,
					 limit >> 20);
	}
	*size = text.count;
	*contents = take(&text.items);
	return NULL;
}

// Replacing a symbolic link itself would surprise; replace what it points to.
static char *final_path(const char *path)
{
	char *resolved = realpath(path, NULL);
	return resolved ? resolved : xstrdup(path);
}

static struct error *create_beside(const char *path, char **temporary, int *fd)
{
	*temporary = xasprintf("%s.XXXXXX", path);
	struct stat old;
	bool exists = stat(path, &old) == 0;
	if (exists && !S_ISREG(old.st_mode))
		return error_new("cannot write %s: it is not a regular file", path);
	*fd = mkostemp(*temporary, O_CLOEXEC);
	if (*fd < 0)
		return error_os(errno, "cannot write %s", path);
	mode_t mask = umask(0);
	umask(mask);
	fchmod(*fd, exists ? old.st_mode & 0777 : 0666 & ~mask);
	return NULL;
}

struct error *file_check_replaceable(const char *path)
{
	AUTO_FREE char *target = final_path(path), *temporary = NULL;
	AUTO_FD int fd = -1;
	struct error *err = create_beside(target, &temporary, &fd);
	if (!err)
		unlink(temporary);
	return err;
}

static bool write_all(int fd, const char *contents, size_t size)
{
	while (size) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, contents, size));
		if (written < 0)
			return false;
		contents += written;
		size -= written;
	}
	return true;
}

struct error *file_replace(const char *path, const char *contents, size_t size)
{
	AUTO_FREE char *target = final_path(path), *temporary = NULL;
	AUTO_FD int fd = -1;
	struct error *err = create_beside(target, &temporary, &fd);
	if (err)
		return err;
	if (!write_all(fd, contents, size) || fsync(fd) < 0 || rename(temporary, target) < 0) {
		err = error_os(errno, "cannot write %s", path);
		unlink(temporary);
	}
	return err;
}

bool file_read_into(char *buffer, size_t size, const char *path_format, ...)
{
	char path[PATH_MAX];
	FORMAT_INTO(path, path_format);
	AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : read(fd, buffer, size - 1);
	buffer[MAX(got, 0)] = '\0';
	return got >= 0;
}

char *file_read_link(const char *path_format, ...)
{
	char path[PATH_MAX], target[PATH_MAX];
	FORMAT_INTO(path, path_format);
	ssize_t length = readlink(path, target, sizeof(target));
	return length < 0 ? NULL : xasprintf("%.*s", (int)length, target);
}

void file_make_parents(const char *path)
{
	AUTO_FREE char *folder = xstrdup(path);
	for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(folder, 0700);
	}
}

void file_allow_all_descriptors(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}
