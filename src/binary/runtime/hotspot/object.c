#include "binary/runtime/hotspot/object.h"

// A class's table of fields is an Array<u2> or an Array<u1>: a length of 32 bits, and the items.
enum { ARRAY_ITEMS = 4, ACCESS_STATIC = 0x8 };

struct field {
	uint32_t name, offset, access;
	bool is_injected; // By the JVM. Its name is then among the JVM's own symbols.
};

struct object_format hotspot_read_object_format(struct hotspot *vm)
{
	enum { MOST_FLAGS = 4096 };
	const struct hotspot_layout *layout = &vm->layout;
	struct object_format format = { 0 };
	bool uses_zgc = false;
	uint64_t flag = peek_u64(vm->memory, layout->statics.flags);
	uint64_t count = MIN(peek_u64(vm->memory, layout->statics.flag_count), (size_t)MOST_FLAGS);
	for (; count; count--, flag += layout->flag.size) {
		const char *name = hotspot_constant_text(
			vm->runtime, peek_u64(vm->memory, flag + layout->flag.name));
		bool *value =
			!strcmp(name, "UseCompressedOops")	      ? &format.has_narrow_oops
			: !strcmp(name, "UseCompressedClassPointers") ? &format.has_narrow_klasses
			: !strcmp(name, "UseCompactObjectHeaders")    ? &format.has_compact_headers
			: !strcmp(name, "UseZGC")		      ? &uses_zgc
								      : NULL;
		if (value)
			*value = peek_u8(vm->memory,
					 peek_u64(vm->memory, flag + layout->flag.address));
	}
	format.is_readable = !uses_zgc;
	return format;
}

static uint64_t widen(struct hotspot *vm, uint64_t narrow, uint64_t base, uint64_t shift)
{
	return narrow ? peek_u64(vm->memory, base) + (narrow << peek_u32(vm->memory, shift) % 64)
		      : 0;
}

// The header is a mark word, and then the class, unless that is packed into the mark.
static uint64_t header_size(const struct object_format *format)
{
	return WORD + (format->has_compact_headers ? 0 : format->has_narrow_klasses ? 4 : WORD);
}

static uint64_t class_of(struct hotspot *vm, uint64_t object)
{
	const struct hotspot_layout *layout = &vm->layout;
	if (!vm->objects.has_narrow_klasses)
		return peek_u64(vm->memory, object + WORD);
	uint64_t narrow = vm->objects.has_compact_headers
				  ? peek_u64(vm->memory, object) >> layout->mark_klass_shift % 64
				  : peek_u32(vm->memory, object + WORD);
	return widen(vm, narrow, layout->statics.klass_base, layout->statics.klass_shift);
}

// JDK 17 gives each field six shorts. The offset fills the last two, above a tag.
static struct field next_fixed_field(struct hotspot *vm, uint64_t *at)
{
	enum { ACCESS, NAME, LOW_OFFSET = 4, HIGH_OFFSET, SHORTS };
	enum { TAG_BITS = 2, ACCESS_INTERNAL = 0x400 };
	uint16_t shorts[SHORTS];
	peek_bytes(vm->memory, *at, shorts, sizeof(shorts));
	*at += sizeof(shorts);
	return (struct field){ shorts[NAME],
			       ((uint32_t)shorts[HIGH_OFFSET] << 16 | shorts[LOW_OFFSET]) >>
				       TAG_BITS,
			       shorts[ACCESS], shorts[ACCESS] & ACCESS_INTERNAL };
}

static struct field next_streamed_field(struct hotspot *vm, uint64_t *at)
{
	enum { INITIALIZED = 1, INJECTED = 2, GENERIC = 4, CONTENDED = 16 };
	struct field field = { .name = hotspot_next_number(vm, at) };
	hotspot_next_number(vm, at); // Its signature.
	field.offset = hotspot_next_number(vm, at);
	field.access = hotspot_next_number(vm, at);
	uint32_t flags = hotspot_next_number(vm, at);
	field.is_injected = flags & INJECTED;
	// Each of these flags brings one number more.
	for (flags &= INITIALIZED | GENERIC | CONTENDED; flags; flags &= flags - 1)
		hotspot_next_number(vm, at);
	return field;
}

static const char *field_name(struct hotspot *vm, uint64_t klass, const struct field *field)
{
	if (!field->is_injected)
		return hotspot_pool_text(vm, peek_u64(vm->memory, klass + vm->layout.klass.pool),
					 field->name);
	uint64_t entry = vm->layout.statics.symbols + (uint64_t)field->name * WORD;
	return hotspot_symbol_text(vm, peek_u64(vm->memory, entry));
}

static uint32_t declared_offset(struct hotspot *vm, uint64_t klass, const char *name)
{
	enum { SHORTS_PER_FIELD = 6, MOST_FIELDS = 256 };
	bool is_stream = vm->layout.version >= 21;
	uint64_t table = peek_u64(vm->memory, klass + vm->layout.klass.fields);
	uint64_t at = table + ARRAY_ITEMS;
	uint32_t count = peek_u32(vm->memory, table) / SHORTS_PER_FIELD;
	if (is_stream) {
		count = hotspot_next_number(vm, &at);
		count += hotspot_next_number(vm, &at); // Those that are injected.
	}
	for (uint32_t i = 0; i < MIN(count, (uint32_t)MOST_FIELDS) && !vm->memory->has_failed;
	     i++) {
		struct field field =
			is_stream ? next_streamed_field(vm, &at) : next_fixed_field(vm, &at);
		if (!(field.access & ACCESS_STATIC) && !strcmp(field_name(vm, klass, &field), name))
			return field.offset;
	}
	return 0;
}

static uint32_t field_offset(struct hotspot *vm, uint64_t klass, const char *name)
{
	enum { MOST_SUPERCLASSES = 8, MOST_REMEMBERED = 1024 };
	uint64_t key = hash_mix_text(hash_mix(0, klass), name);
	uint32_t offset = map_get(&vm->field_offsets, key);
	for (int i = 0; i < MOST_SUPERCLASSES && klass && !offset; i++) {
		offset = declared_offset(vm, klass, name);
		klass = peek_u64(vm->memory, klass + vm->layout.klass.super);
	}
	if (offset && !vm->memory->has_failed && vm->field_offsets.count < MOST_REMEMBERED)
		*map_at(&vm->field_offsets, key) = offset;
	return offset;
}

// The value, or 0 if a read has failed. It puts back the state from before those reads.
static uint64_t if_read(struct hotspot *vm, bool had_failed, uint64_t value)
{
	bool has_failed = vm->memory->has_failed;
	vm->memory->has_failed = had_failed;
	return has_failed ? 0 : value;
}

uint64_t hotspot_resolve(struct hotspot *vm, uint64_t handle)
{
	bool had_failed = vm->memory->has_failed;
	return if_read(vm, had_failed, peek_u64(vm->memory, peek_u64(vm->memory, handle)));
}

uint64_t hotspot_follow(struct hotspot *vm, uint64_t object, const char *field)
{
	if (!object || !vm->objects.is_readable)
		return 0;
	bool had_failed = vm->memory->has_failed;
	uint32_t offset = field_offset(vm, class_of(vm, object), field);
	uint64_t target = vm->objects.has_narrow_oops
				  ? widen(vm, peek_u32(vm->memory, object + offset),
					  vm->layout.statics.oop_base, vm->layout.statics.oop_shift)
				  : peek_u64(vm->memory, object + offset);
	return if_read(vm, had_failed, offset ? target : 0);
}

// A string that needs UTF-16 comes out cut short.
static const char *string_text(struct hotspot *vm, uint64_t string)
{
	uint64_t bytes = hotspot_follow(vm, string, "value");
	if (!bytes)
		return "";
	bool had_failed = vm->memory->has_failed;
	uint64_t length_at = header_size(&vm->objects), items_at = length_at + sizeof(uint32_t);
	if (vm->layout.version < 23)
		items_at = ROUND_UP(items_at, WORD);
	const char *text =
		peek_text(vm->memory, bytes + items_at, peek_u32(vm->memory, bytes + length_at));
	return if_read(vm, had_failed, true) ? text : "";
}

const char *hotspot_code_source(struct hotspot *vm, uint64_t klass)
{
	uint64_t mirror = hotspot_resolve(vm, klass + vm->layout.klass.mirror);
	uint64_t domain = hotspot_follow(
		vm, mirror, vm->layout.version >= 25 ? "protectionDomain" : "protection_domain");
	uint64_t url = hotspot_follow(vm, hotspot_follow(vm, domain, "codesource"), "location");
	return string_text(vm, hotspot_follow(vm, url, "path"));
}
