#include "cli/output.h"

#include "base/exec.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static struct error *advise(struct error *err, enum file_kind kind)
{
	static const char *const placeholders[] = {
		[KIND_OTHER] = "FILE",
		[KIND_PROGRAM] = "OUTPUT",
		[KIND_PROFILE] = "PROFILE",
		[KIND_MODEL] = "MODEL",
	};
	return err ? error_hint(err, "Name another file with -o %s.", placeholders[kind]) : NULL;
}

struct error *output_check_apart(const char *path, const char *input, const char *role)
{
	struct stat a, b;
	if (stat(path, &a) < 0 || !S_ISREG(a.st_mode) || stat(input, &b) < 0)
		return NULL;
	if (a.st_dev != b.st_dev || a.st_ino != b.st_ino)
		return NULL;
	return error_hint(error_new("%s is the %s, and would be overwritten", path, role),
			  "Name another file with -o.");
}

// -o adds to a store in some commands, and so is easily given one in the others.
static struct error *check_kind(const char *path, enum file_kind kind)
{
	enum file_kind found = kind_of_file(path);
	if (found == KIND_OTHER || found == kind)
		return NULL;
	return error_new("will not replace %s: it is a %s, not a %s", path, kind_name(found),
			 kind_name(kind));
}

struct error *output_check_replaceable(const char *path, enum file_kind kind)
{
	return advise(check_kind(path, kind) ?: file_check_replaceable(path), kind);
}

// An argument may be a script, or the program's data.
static struct error *check_apart_from_command(const char *path, char **command)
{
	AUTO_FREE char *program = NULL;
	if (!command || exec_search(*command, &program) != 0)
		return NULL;
	struct error *err = output_check_apart(path, program, "program");
	for (char **word = command + 1; !err && *word; word++)
		err = output_check_apart(path, *word, "program's argument");
	return err;
}

static struct error *adopt(int fd, struct output output, struct output *out)
{
	output.stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (!output.stream)
		return error_os(errno, "cannot write to %s", output.name);
	*out = output;
	return NULL;
}

struct error *output_open(const char *path, int usual_fd, char **command, struct output *out)
{
	if (!path || strcmp(path, "-") == 0) {
		int fd = path ? STDOUT_FILENO : usual_fd;
		const char *name = fd == STDOUT_FILENO ? "standard output" : "standard error";
		return adopt(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
			     (struct output){ .name = name }, out);
	}
	struct error *err = check_apart_from_command(path, command);
	if (!err)
		err = advise(check_kind(path, KIND_OTHER), KIND_OTHER);
	if (err)
		return err;
	struct stat file;
	struct output output = { .name = path, .is_new = lstat(path, &file) < 0 };
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
	output.is_file = fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
	return advise(adopt(fd, output, out), KIND_OTHER);
}

FILE *output_begin(struct output *output)
{
	if (!output->has_begun && output->is_file && ftruncate(fileno(output->stream), 0) < 0)
		output->failure = errno;
	output->has_begun = true;
	return output->stream;
}

struct error *output_flush(struct output *output)
{
	if (!output->failure && (fflush(output->stream) != 0 || ferror(output->stream)))
		output->failure = errno ?: EIO;
	return output->failure ? error_os(output->failure, "cannot write to %s", output->name)
			       : NULL;
}

void output_close(struct output *output)
{
	if (!output->stream)
		return;
	struct stat file;
	if (output->is_new && !output->has_begun && fstat(fileno(output->stream), &file) == 0 &&
	    file.st_size == 0)
		unlink(output->name);
	fclose(take(&output->stream));
}
