#include "binary/runtime/hotspot/method.h"

#include "base/text.h"
#include "binary/runtime/hotspot/object.h"

struct java_method hotspot_read_method(struct hotspot *vm, uint64_t address)
{
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t constant = peek_u64(vm->memory, address + layout->method.constant);
	uint64_t pool = peek_u64(vm->memory, constant + layout->method.pool);
	return (struct java_method){ constant, pool,
				     peek_u64(vm->memory, pool + layout->pool.holder),
				     constant + layout->method.size,
				     peek_u16(vm->memory, constant + layout->method.code_size) };
}

static uint32_t next_signed_number(struct hotspot *vm, uint64_t *at)
{
	uint32_t zigzag = hotspot_next_number(vm, at);
	return (zigzag >> 1) ^ -(zigzag & 1);
}

// The table follows the bytecode. It holds steps in bci and in line, which need not be in order.
static int find_line(struct hotspot *vm, const struct java_method *method, uint32_t bci)
{
	enum { LONG_STEP = 0xff, LINE_BITS = 3 };
	uint16_t flags = peek_u16(vm->memory, method->constant + vm->layout.method.flags);
	if (bci >= method->code_size || !(flags & vm->layout.method.has_lines))
		return 0;
	uint64_t at = method->code + method->code_size;
	uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
	for (uint8_t step; (step = peek_u8(vm->memory, at++));) {
		start += step == LONG_STEP ? next_signed_number(vm, &at) : step >> LINE_BITS;
		line += step == LONG_STEP ? next_signed_number(vm, &at) : step % (1U << LINE_BITS);
		if (start == bci)
			return (uint16_t)line;
		if (start < bci && start >= best_start) {
			best_start = start;
			best_line = line;
		}
	}
	return (uint16_t)best_line;
}

static bool is_in_jdk(struct hotspot *vm, uint64_t klass, const char *name)
{
	// Other loaders than the boot loader define some of the JDK's modules.
	static const char *const packages[] = { "java/", "javax/", "jdk/", "sun/", "com/sun/" };
	for (size_t i = 0; i < LENGTH(packages); i++)
		if (text_starts_with(name, packages[i]))
			return true;
	uint64_t loader_data = peek_u64(vm->memory, klass + vm->layout.klass.loader_data);
	return !peek_u64(vm->memory, loader_data + vm->layout.klass.loader);
}

// An application may be a jar too, so only the places where dependencies are put count.
static bool is_in_library(struct hotspot *vm, uint64_t klass)
{
	static const char *const folders[] = { "/WEB-INF/lib/", "BOOT-INF/lib/", "/.m2/repository/",
					       "/.gradle/caches/", "/usr/share/" };
	const char *source = hotspot_code_source(vm, klass);
	for (size_t i = 0; i < LENGTH(folders); i++) {
		const char *folder = strstr(source, folders[i]);
		if (folder && strstr(folder, ".jar"))
			return true;
	}
	return false;
}

static enum code_origin find_origin(struct hotspot *vm, uint64_t klass, const char *name)
{
	if (is_in_jdk(vm, klass, name))
		return ORIGIN_RUNTIME;
	return is_in_library(vm, klass) ? ORIGIN_PACKAGE : ORIGIN_APPLICATION;
}

// A hidden class is named like Shop$$Lambda$14+0x00007f3b4c001000. Both numbers vary between runs.
static bool trim_hidden_name(char *name)
{
	char *address = strstr(name, "+0x"), *lambda = strstr(name, "$$Lambda$");
	if (address)
		*(lambda ? lambda + strlen("$$Lambda") : address) = '\0';
	return address;
}

static const char *source_path(struct hotspot *vm, uint64_t klass, const char *class_name)
{
	// A method that the JVM has made up has a pool of its own, which lacks the name.
	uint64_t pool = peek_u64(vm->memory, klass + vm->layout.klass.pool);
	uint16_t source = peek_u16(vm->memory, pool + vm->layout.pool.source);
	if (!source)
		return peek_format(vm->memory, "%s.class", class_name);
	const char *slash = strrchr(class_name, '/');
	return peek_format(vm->memory, "%.*s%s", slash ? (int)(slash + 1 - class_name) : 0,
			   class_name, hotspot_pool_text(vm, pool, source));
}

struct stack_frame hotspot_method_frame(struct hotspot *vm, const struct java_method *method,
					uint32_t bci)
{
	AUTO_FREE char *class_name = xstrdup(hotspot_class_name(vm, method->klass));
	bool is_hidden = trim_hidden_name(class_name);
	const char *path = is_hidden ? BUILTIN_PATH : source_path(vm, method->klass, class_name);
	enum code_origin origin =
		is_hidden ? ORIGIN_RUNTIME : find_origin(vm, method->klass, class_name);
	for (char *slash = class_name; (slash = strchr(slash, '/'));)
		*slash = '.';
	const char *name = hotspot_pool_text(
		vm, method->pool, peek_u16(vm->memory, method->constant + vm->layout.method.name));
	int line = find_line(vm, method, bci);
	vm->memory->has_failed |= !*class_name || !*name;
	if (vm->memory->has_failed)
		return (struct stack_frame){ 0 };
	return runtime_frame(vm->runtime, origin, path,
			     peek_format(vm->memory, "%s.%s", class_name, name), line);
}
