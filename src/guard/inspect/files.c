#include "guard/inspect/files.h"

#include "base/clock.h"
#include "base/file.h"
#include "binary/elf/system.h"

#define FRESH_NS (5 * NS_PER_MS) // Later, the descriptor may well stand for another file.
enum {
	MOST_KEPT = 64,
	MOST_LISTED = 8,
	DEEPEST_CALL = 3, // The C library may make the call from a helper.
};

static void find_functions(struct io_functions *functions, const struct mapped_file *libc)
{
	static const char *const names[] = {
		"read",	 "readv",     "pread64",    "preadv64",	 "preadv64v2",	"__read_nocancel",
		"write", "writev",    "pwrite64",   "pwritev64", "pwritev64v2", "__write_nocancel",
		"fsync", "fdatasync", "getdents64",
	};
	functions->libc = libc;
	functions->starts.count = 0;
	for (size_t i = 0; i < LENGTH(names); i++)
		vec_push(&functions->starts, symtab_export(libc->image, names[i]));
	u64_vec_make_set(&functions->starts);
}

static bool is_in_io(struct io_functions *functions, const struct stack *stack)
{
	for (size_t i = 0; i < MIN(stack->count, DEEPEST_CALL); i++) {
		const struct stack_frame *frame = &stack->frames[i];
		if (!frame->file->image || !system_is_libc(frame->file->path))
			return false;
		if (frame->file != functions->libc)
			find_functions(functions, frame->file);
		if (u64_set_has(&functions->starts, frame->function))
			return true;
	}
	return false;
}

void files_note_sample(file_counts *files, struct io_functions *functions,
		       const struct capture *capture, const struct stack *stack)
{
	uint64_t fd;
	if (!arch_first_call_argument(&capture->registers, &fd) ||
	    clock_now_ns() - capture->time_ns > FRESH_NS || !is_in_io(functions, stack))
		return;
	AUTO_FREE char *path = file_read_link("/proc/%d/fd/%d", capture->tid, (int)fd);
	if (!path || *path != '/')
		return;
	VEC_EACH(file, files) {
		if (strcmp(file->path, path) == 0) {
			file->samples++;
			return;
		}
	}
	if (files->count < MOST_KEPT)
		vec_push(files, { take(&path), 1 });
}

static int most_seen_first(const void *left, const void *right)
{
	const struct file_count *a = left, *b = right;
	return COMPARE(b->samples, a->samples) ?: strcmp(a->path, b->path);
}

string_vec files_list(const file_counts *files)
{
	AUTO_VEC file_counts ranked = { 0 };
	VEC_EACH(file, files)
		vec_push(&ranked, *file);
	vec_sort(&ranked, most_seen_first);
	string_vec paths = { 0 };
	VEC_EACH(file, &ranked)
		if (paths.count < MOST_LISTED)
			vec_push(&paths, xstrdup(file->path));
	return paths;
}

void files_free(file_counts *files)
{
	VEC_EACH(file, files)
		free(file->path);
	vec_free(files);
}
