#include "binary/runtime/ruby/names.h"

#include "base/text.h"
#include "binary/runtime/ruby/objects.h"

#include <fnmatch.h>

enum { WORD = 8, ISEQ_BODY = 16 };

// How an instruction sequence's body begins.
struct body {
	uint32_t type, word_count;
	uint64_t code;
	uint64_t parameters[6];
	uint64_t path, base_label, label; // "config.ru", "render" and "block in render".
};

struct method_entry {
	uint64_t flags, class, definition, called_id;
};

struct method_definition {
	uint64_t kind, code, more[2], id; // The code is an iseq, or a C function.
};

enum { BODY_OF_METHOD = 1 };
enum { METHOD_KIND_MASK = 0xf, METHOD_IN_RUBY = 0, METHOD_IN_C = 1 };

static enum code_origin origin_of(const char *path)
{
	static const struct {
		const char *pattern;
		enum code_origin origin;
	} places[] = {
		{ "*/gems/*-[0-9]*/*", ORIGIN_PACKAGE },
		{ "*/bundler/gems/*", ORIGIN_PACKAGE },
		{ "*/vendor_ruby/*", ORIGIN_PACKAGE },
		{ "*/site_ruby/*", ORIGIN_PACKAGE },
		{ "/usr/bin/*", ORIGIN_PACKAGE },
		{ "*/lib*/ruby/[0-9].[0-9].0/*", ORIGIN_RUNTIME },
		{ "/usr/share/ruby/*", ORIGIN_RUNTIME },
	};
	for (size_t i = 0; i < LENGTH(places); i++)
		if (fnmatch(places[i].pattern, path, 0) == 0)
			return places[i].origin;
	return ORIGIN_APPLICATION;
}

// A bit is set for each word of code that starts an entry in the table of lines. This counts them
// up to a position, by the running totals that are kept with the bits.
static uint64_t rank_of(struct peeker *memory, uint64_t index, uint64_t position)
{
	enum { DIRECT = 54, DIRECT_PER_WORD = 9, DIRECT_BITS = 7, BLOCK_BITS = 512, PART_BITS = 9 };
	if (position < DIRECT) {
		uint64_t ranks = peek_u64(memory, index + position / DIRECT_PER_WORD * WORD);
		return (ranks >> position % DIRECT_PER_WORD * DIRECT_BITS) % (1 << DIRECT_BITS);
	}
	struct {
		uint32_t rank;
		uint64_t part_ranks, parts[BLOCK_BITS / 64];
	} block;
	uint64_t blocks = index + (uint64_t)DIRECT / DIRECT_PER_WORD * WORD;
	position -= DIRECT;
	peek_bytes(memory, blocks + position / BLOCK_BITS * sizeof(block), &block, sizeof(block));
	uint64_t part = position % BLOCK_BITS / 64;
	uint64_t before =
		part ? (block.part_ranks >> (part - 1) * PART_BITS) % (1 << PART_BITS) : 0;
	return block.rank + before +
	       __builtin_popcountll(block.parts[part] << (63 - position % 64));
}

// The pc has already passed its instruction. Compiled code stores it only before a call, so it may
// be left over from another frame.
static int line_of(const struct ruby *ruby, uint64_t address, const struct body *body, uint64_t pc)
{
	enum { ENTRY_SIZE = 12 };
	uint64_t position = (pc - body->code) / WORD;
	struct {
		uint64_t entries, positions;
		uint32_t count;
		uint64_t index;
	} lines;
	peek_bytes(ruby->memory, address + ruby->layout->body_lines, &lines, sizeof(lines));
	if (position > body->word_count || !lines.count)
		return 0;
	uint64_t rank = lines.count == 1 || !position
				? 1
				: rank_of(ruby->memory, lines.index, position - 1);
	ruby->memory->has_failed |= rank - 1 >= lines.count;
	return (int)peek_u32(ruby->memory, lines.entries + (rank - 1) * ENTRY_SIZE);
}

// Of a file that was loaded by a relative path, there is the real one too.
static const char *path_of(const struct ruby *ruby, uint64_t path)
{
	if (!ruby_is(ruby, path, TYPE_ARRAY))
		return ruby_string(ruby, path);
	uint64_t real = ruby_element(ruby, path, 1);
	return ruby_string(ruby,
			   ruby_is(ruby, real, TYPE_STRING) ? real : ruby_element(ruby, path, 0));
}

static struct method_entry read_entry(const struct ruby *ruby, uint64_t method)
{
	struct method_entry entry = { 0 };
	if (method)
		peek_bytes(ruby->memory, method, &entry, sizeof(entry));
	return entry;
}

static struct method_definition read_definition(const struct ruby *ruby,
						const struct method_entry *entry)
{
	struct method_definition definition;
	peek_bytes(ruby->memory, entry->definition, &definition, sizeof(definition));
	definition.kind &= METHOD_KIND_MASK;
	return definition;
}

// The class is put into the label, before the name of the method that the code lies in.
static const char *label_of(const struct ruby *ruby, uint64_t address, const struct body *body,
			    const struct method_entry *entry)
{
	struct peeker *memory = ruby->memory;
	const char *label = ruby_string(ruby, body->label);
	uint64_t local = peek_u64(memory, address + ruby->layout->body_local_iseq);
	if (peek_u32(memory, peek_u64(memory, local + ISEQ_BODY)) != BODY_OF_METHOD)
		return label;
	if (!entry->definition) {
		memory->has_failed |= body->type == BODY_OF_METHOD;
		return label;
	}
	struct method_definition definition = read_definition(ruby, entry);
	memory->has_failed |= definition.kind != METHOD_IN_RUBY || definition.code != local;
	const char *base = ruby_string(ruby, body->base_label);
	int lead = (int)strlen(label) - (int)strlen(base);
	return peek_format(memory, "%.*s%s%s", MAX(lead, 0), label,
			   ruby_class_prefix(ruby, entry->class), base);
}

// The interpreter's code is threaded: each instruction is the address of a label in vm_exec_core.
static void note_interpreter(struct ruby *ruby, const struct body *body)
{
	const struct runtime *runtime = ruby->runtime;
	uint64_t label = peek_u64(ruby->memory, body->code) - runtime->bias;
	const struct function *function = functions_find(&runtime->module->functions, label);
	if (function && function->is_entry)
		ruby->interpreter = function->start + runtime->bias;
}

static struct stack_frame remember(struct ruby *ruby, uint64_t key, enum code_origin origin,
				   const char *path, const char *name, int line)
{
	if (ruby->memory->has_failed)
		return (struct stack_frame){ 0 };
	struct cached_frame *cached = &ruby->frames[key % CACHED_FRAMES];
	*cached = (struct cached_frame){ key,
					 runtime_frame(ruby->runtime, origin, path, name, line) };
	return cached->frame;
}

static const struct stack_frame *recall(const struct ruby *ruby, uint64_t key)
{
	const struct cached_frame *cached = &ruby->frames[key % CACHED_FRAMES];
	return cached->key == key && cached->frame.name ? &cached->frame : NULL;
}

// The collector frees and moves objects, so a key is made of what they hold, not of their address.
static uint64_t key_of(const struct method_entry *entry)
{
	return hash_mix(hash_mix(hash_mix(1, entry->class), entry->definition), entry->called_id);
}

struct stack_frame ruby_name_iseq(struct ruby *ruby, uint64_t iseq, uint64_t pc, uint64_t method)
{
	struct peeker *memory = ruby->memory;
	memory->has_failed |= !ruby_is(ruby, iseq, TYPE_ISEQ);
	uint64_t address = peek_u64(memory, iseq + ISEQ_BODY);
	struct body body;
	peek_bytes(memory, address, &body, sizeof(body));
	struct method_entry entry = read_entry(ruby, method);
	uint64_t key = hash_mix(hash_mix(hash_mix(key_of(&entry), address), pc), body.code);
	key = hash_mix(hash_mix(key, body.path), body.label);
	const struct stack_frame *known = recall(ruby, key);
	if (known)
		return *known;

	note_interpreter(ruby, &body);
	const char *path = path_of(ruby, body.path), *name = label_of(ruby, address, &body, &entry);
	// With each release, more of the core's methods are written in Ruby.
	if (text_starts_with(path, "<internal:"))
		return remember(ruby, key, ORIGIN_RUNTIME, BUILTIN_PATH, name, 0);
	return remember(ruby, key, origin_of(path), path, name, line_of(ruby, address, &body, pc));
}

struct stack_frame ruby_name_c_method(struct ruby *ruby, uint64_t method)
{
	struct method_entry entry = read_entry(ruby, method);
	const struct stack_frame *known = recall(ruby, key_of(&entry));
	if (known)
		return *known;

	struct method_definition definition = read_definition(ruby, &entry);
	ruby->memory->has_failed |= definition.kind != METHOD_IN_C;
	const char *name = peek_format(ruby->memory, "%s%s", ruby_class_prefix(ruby, entry.class),
				       ruby_id_name(ruby, definition.id));
	return remember(ruby, key_of(&entry), ORIGIN_RUNTIME, BUILTIN_PATH, name, 0);
}

uint64_t ruby_c_function(const struct ruby *ruby, uint64_t method)
{
	struct method_entry entry = read_entry(ruby, method);
	return read_definition(ruby, &entry).code;
}
