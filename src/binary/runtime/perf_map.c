// Names generated code by the file that a JIT may write for perf. Each line of /tmp/perf-PID.map
// has a function's address and size, in hexadecimal, and its name. We keep only where each line is.
#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "binary/runtime/reader.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define JIT_PATH "[jit]"
// A file's times come from a clock that runs up to a tick behind.
#define CLOCK_SLACK_NS (10 * NS_PER_MS)

enum {
	MOST_FILE_BYTES = 1 << 30,
	MOST_RANGES = 400000, // Of all processes together. Each takes 16 bytes.
	CHUNK_BYTES = 1 << 16,
	CHUNKS_FOR_EACH_STACK = 16, // A few milliseconds' work.
};

struct range {
	uint64_t start;
	uint32_t size;
	uint32_t line; // Its offset in the file.
};

typedef VEC(struct range) range_vec; // Sorted, and without overlaps.

struct perf_map {
	int fd;
	uint32_t indexed_bytes;
	bool is_in_long_line;
	bool is_current; // Until it is, any line may yet be overridden.
	bool is_too_big;
	// Each lies over those before it, and is less than half as big as the last of them. So
	// lines cost little to add, in whatever order their addresses come.
	VEC(range_vec) layers;
};

struct line {
	uint64_t start, size;
	char *name;
};

static _Atomic size_t range_count;

// Both the path and the file are the process's to choose, and we may be root. A last component that
// is a link could name any of root's files. With O_PATH, no device or pipe is really opened.
static int find_file(pid_t pid)
{
	AUTO_FREE char *root_path = xasprintf("/proc/%d/root", pid);
	AUTO_FREE char *path = xasprintf("/tmp/perf-%d.map", proc_innermost_id(pid));
	AUTO_FD int root = open(root_path, O_PATH | O_CLOEXEC);
	struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

static bool is_owned_by(const struct stat *file, pid_t pid)
{
	AUTO_FREE char *users = proc_status_text(pid, "Uid");
	const char *file_user = users ? strrchr(users, '\t') : NULL; // The last of the four.
	return file->st_uid == 0 || (file_user && file->st_uid == strtoul(file_user, NULL, 10));
}

static bool is_written_since_start(const struct stat *file, pid_t pid)
{
	struct proc_stat process;
	if (!proc_read_stat(pid, pid, &process))
		return false;
	int64_t boot_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
	struct timespec start = clock_timespec(boot_ns + process.start_ns - CLOCK_SLACK_NS);
	return (COMPARE(file->st_mtim.tv_sec, start.tv_sec)
			?: COMPARE(file->st_mtim.tv_nsec, start.tv_nsec)) >= 0;
}

static int open_file(pid_t pid)
{
	AUTO_FD int found = find_file(pid);
	struct stat file;
	if (found < 0 || fstat(found, &file) < 0 || !S_ISREG(file.st_mode) || file.st_nlink != 1 ||
	    !is_owned_by(&file, pid) || !is_written_since_start(&file, pid))
		return -1;
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", found);
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); // A lease would make it wait.
}

static uint64_t end_of(const struct range *range)
{
	return range->start + range->size;
}

static void add_part(range_vec *ranges, const struct range *whole, uint64_t from, uint64_t to)
{
	from = MAX(from, whole->start);
	if (from < to)
		vec_push(ranges, { from, (uint32_t)(to - from), whole->line });
}

// All of the newer ranges, and whatever of the older shows between them.
static range_vec overlay(const range_vec *older, const range_vec *newer)
{
	range_vec out = { 0 };
	size_t next = 0;
	uint64_t covered = 0;
	VEC_EACH(old, older) {
		for (; next < newer->count && newer->items[next].start < end_of(old); next++) {
			add_part(&out, old, covered, newer->items[next].start);
			covered = end_of(vec_push(&out, newer->items[next]));
		}
		add_part(&out, old, covered, end_of(old));
	}
	for (; next < newer->count; next++)
		vec_push(&out, newer->items[next]);
	return out;
}

static void push_layer(struct perf_map *map, range_vec layer)
{
	range_count += layer.count;
	vec_push(&map->layers, layer);
}

static range_vec pop_layer(struct perf_map *map)
{
	range_vec layer = map->layers.items[--map->layers.count];
	range_count -= layer.count;
	return layer;
}

static void add_range(struct perf_map *map, struct range range)
{
	range_vec top = { 0 };
	vec_push(&top, range);
	while (map->layers.count && vec_last(&map->layers)->count <= 2 * top.count) {
		AUTO_VEC range_vec older = pop_layer(map);
		AUTO_VEC range_vec newer = top;
		top = overlay(&older, &newer);
	}
	push_layer(map, top);
}

static const struct range *find_range(const struct perf_map *map, uint64_t address)
{
	for (size_t i = map->layers.count; map->is_current && i--;) {
		const struct range *range = vec_find_floor(&map->layers.items[i], address);
		if (range && address < end_of(range))
			return range;
	}
	return NULL;
}

static void forget_lines(struct perf_map *map)
{
	while (map->layers.count)
		free(pop_layer(map).items);
	vec_free(&map->layers);
	*map = (struct perf_map){ map->fd };
}

// It moves past the number, and the blanks that must follow it.
static bool parse_number(char **text, uint64_t *out)
{
	if (!isxdigit((unsigned char)**text))
		return false;
	*out = strtoull(*text, text, 16);
	size_t blanks = strspn(*text, " \t");
	*text += blanks;
	return blanks;
}

// The name is a part of the text, which is cut at its end.
static bool parse_line(char *text, struct line *out)
{
	text[strcspn(text, "\r\n")] = '\0';
	if (!parse_number(&text, &out->start) || !parse_number(&text, &out->size))
		return false;
	out->name = text;
	return *text && out->size <= UINT32_MAX && out->start + out->size > out->start;
}

// A line counts only once it has ended, as the rest may be on its way. False at the end of the
// file.
static bool index_chunk(struct perf_map *map, char *chunk)
{
	ssize_t size = MAX(pread(map->fd, chunk, CHUNK_BYTES, map->indexed_bytes), 0);
	char *at = chunk;
	for (char *end; (end = memchr(at, '\n', chunk + size - at)); at = end + 1) {
		struct line line;
		*end = '\0';
		if (!map->is_in_long_line && parse_line(at, &line))
			add_range(map, (struct range){ line.start, (uint32_t)line.size,
						       map->indexed_bytes + (at - chunk) });
		map->is_in_long_line = false;
	}
	if (at == chunk && size == CHUNK_BYTES) {
		map->is_in_long_line = true;
		at += size;
	}
	map->indexed_bytes += at - chunk;
	return size == CHUNK_BYTES;
}

// With some lines left out, those that they override would give wrong names.
static void give_up(struct perf_map *map, pid_t pid)
{
	NOTICE_ONCE("the perf map of process %d is too big, so its generated code has no names",
		    pid);
	forget_lines(map);
	map->is_too_big = true;
}

static void catch_up(struct perf_map *map, pid_t pid)
{
	struct stat file;
	if (map->is_too_big || fstat(map->fd, &file) < 0)
		return;
	int replacement = file.st_nlink ? -1 : open_file(pid);
	if (replacement >= 0) {
		close(map->fd);
		map->fd = replacement;
	}
	if (replacement >= 0 || file.st_size < map->indexed_bytes)
		forget_lines(map);
	else if (map->is_current && file.st_size == map->indexed_bytes)
		return;
	AUTO_FREE char *chunk = xcalloc(CHUNK_BYTES, 1);
	map->is_current = false;
	for (int i = 0; i < CHUNKS_FOR_EACH_STACK && !map->is_current && !map->is_too_big; i++) {
		map->is_current = !index_chunk(map, chunk);
		if (range_count > MOST_RANGES ||
		    MAX(file.st_size, map->indexed_bytes) > MOST_FILE_BYTES)
			give_up(map, pid);
	}
}

// Gives the frame of the function that covers the address, and where that starts.
static bool find_function(const struct runtime *runtime, uint64_t address,
			  struct stack_frame *frame, uint64_t *start)
{
	struct perf_map *map = runtime->state;
	const struct range *range = find_range(map, address);
	char text[PEEK_LONGEST_TEXT] = "";
	struct line line;
	if (!range)
		return false;
	if (pread(map->fd, text, sizeof(text) - 1, range->line) <= 0 || !parse_line(text, &line) ||
	    address - line.start >= line.size) {
		forget_lines(map); // The file has been written afresh.
		return false;
	}
	*frame = runtime_frame(runtime, ORIGIN_APPLICATION, JIT_PATH, line.name, 0);
	*start = line.start;
	return true;
}

static bool follows_call(const struct runtime *runtime, struct space *space, uint64_t address)
{
	struct place place;
	uint8_t before[ARCH_LONGEST_CALL];
	int32_t distance;
	return space_find(space, arch_call_site(address), &place) &&
	       peek_bytes(runtime->memory, address - sizeof(before), before, sizeof(before)) &&
	       arch_call_before(before, &distance) != ARCH_NO_CALL;
}

// If the function keeps no frame pointer, the register may still hold a caller's, and following it
// would pass over that caller. That is worth it only to reach more generated code, which the native
// unwinder's search cannot find.
static bool step_by_frame_pointer(const struct runtime *runtime, struct space *space,
				  struct unwind_step *step, uint64_t start)
{
	enum { PROLOGUE_BYTES = 64 };
	struct arch_registers *registers = step->registers;
	uint8_t code[PROLOGUE_BYTES] = { 0 };
	size_t reserved, passed = MIN(registers->values[ARCH_REG_PC] - start, sizeof(code));
	peek_bytes(runtime->memory, start, code, passed);
	bool is_usual = arch_frame_pointer_distance(code, passed, &reserved);
	bool keeps_one = is_usual || (passed > 1 && code[0] == ARCH_PUSH_FP);
	// A blocked thread does not show the register.
	bool is_known = arch_has_register(registers, ARCH_REG_FP);
	uint64_t sp = registers->values[ARCH_REG_SP], saved, return_address;
	uint64_t fp = is_known ? registers->values[ARCH_REG_FP] : sp + reserved;
	if (!(is_known || is_usual) || fp < sp || !stack_memory_read(step->memory, fp, &saved) ||
	    !stack_memory_read(step->memory, fp + ARCH_SAVED_FP_BELOW, &return_address) ||
	    !(keeps_one || find_range(runtime->state, arch_call_site(return_address))) ||
	    !follows_call(runtime, space, return_address))
		return false;
	*registers = arch_registers_of_caller(return_address, fp + ARCH_SAVED_FP_BELOW);
	arch_set_register(registers, ARCH_REG_FP, saved);
	return true;
}

// We wait until the native unwinder has pushed the frame and is stuck, and then rename that frame.
// So it can still search for the caller if we cannot step.
static enum step_result step(struct runtime *runtime, const struct runtime_thread *thread,
			     struct unwind_step *step)
{
	struct stack *out = step->out;
	bool is_in_chain = !arch_has_register(step->registers, ARCH_REG_SP);
	uint64_t pc = step->registers->values[ARCH_REG_PC], start;
	uint64_t address = step->is_return ? arch_call_site(pc) : pc;
	struct stack_frame frame;
	struct place place;
	if (!out->count)
		catch_up(runtime->state, runtime->pid);
	if (!(step->is_stuck || is_in_chain) || !space_find(thread->space, address, &place) ||
	    place.file->image || !find_function(runtime, address, &frame, &start))
		return STEP_DECLINED;
	frame.sp = step->registers->values[ARCH_REG_SP];
	out->count -= step->is_stuck && out->count;
	stack_push(out, frame);
	if (is_in_chain)
		return STEP_LOST;
	return step_by_frame_pointer(runtime, thread->space, step, start) ? STEP_TAKEN
									  : STEP_DECLINED;
}

static struct error *open_map(struct runtime *runtime)
{
	int fd = open_file(runtime->pid);
	if (fd < 0)
		return error_os(EAGAIN, "process %d has written no perf map", runtime->pid);
	runtime->state = xcopy(&(struct perf_map){ fd }, sizeof(struct perf_map));
	return NULL;
}

static void close_map(struct runtime *runtime)
{
	struct perf_map *map = runtime->state;
	forget_lines(map);
	close(map->fd);
	free(map);
}

const struct runtime_reader perf_map_reader = { "a JIT", NULL, open_map, close_map, step };
