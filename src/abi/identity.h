// Which build of a module this is. The agent works it out from memory and the supervisor from the
// file, with this same code, and nothing is patched unless the two agree.
#pragma once
#include "base/macros.h"

#include <elf.h>
#include <string.h>

struct module_id {
	uint8_t length;
	uint8_t bytes[31];
};

static inline bool module_id_equal(const struct module_id *a, const struct module_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline uint64_t module_id_hash(const struct module_id *id)
{
	uint64_t hash = id->length;
	for (size_t i = 0; i < sizeof(id->bytes); i++)
		hash = hash_mix(hash, id->bytes[i]);
	return hash;
}

// Takes the build ID from a PT_NOTE segment, if it holds one.
static inline bool module_id_from_notes(const uint8_t *notes, size_t size, size_t align,
					struct module_id *id)
{
	align = align == 8 ? 8 : 4;
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
		Elf64_Nhdr note;
		memcpy(&note, notes + at, sizeof(note));
		size_t name = at + sizeof(note), value = ROUND_UP(name + note.n_namesz, align);
		if (value + note.n_descsz > size)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz && note.n_namesz == 4 &&
		    memcmp(notes + name, "GNU", 4) == 0) {
			*id = (struct module_id){ .length = MIN(note.n_descsz, sizeof(id->bytes)) };
			memcpy(id->bytes, notes + value, id->length);
			return true;
		}
		at = ROUND_UP(value + note.n_descsz, align);
	}
	return false;
}

// Without a build ID, a hash of the first executable segment stands in.
static inline void module_id_from_code(const uint8_t *code, size_t size, struct module_id *id)
{
	uint64_t hash = size;
	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = 0;
		if (LIKELY(size - at >= 8))
			memcpy(&word, code + at, 8);
		else
			memcpy(&word, code + at, size - at);
		hash = hash_mix(hash, word);
	}
	*id = (struct module_id){ .length = sizeof(hash) };
	memcpy(id->bytes, &hash, sizeof(hash));
}

// Gives the bytes of a segment, or NULL if they cannot be read.
typedef const uint8_t *segment_reader(const Elf64_Phdr *segment, const void *context);

static inline struct module_id module_id_of(const Elf64_Phdr *segments, size_t count,
					    segment_reader *bytes_of, const void *context)
{
	struct module_id id = { 0 };
	for (const Elf64_Phdr *at = segments; at < segments + count; at++) {
		const uint8_t *notes = at->p_type == PT_NOTE ? bytes_of(at, context) : NULL;
		if (notes && module_id_from_notes(notes, at->p_filesz, at->p_align, &id))
			return id;
	}
	for (const Elf64_Phdr *at = segments; at < segments + count && !id.length; at++) {
		bool is_code =
			at->p_type == PT_LOAD && (at->p_flags & PF_X) && (at->p_flags & PF_R);
		const uint8_t *code = is_code ? bytes_of(at, context) : NULL;
		if (code)
			module_id_from_code(code, at->p_filesz, &id);
	}
	return id;
}

struct module_id_text {
	char text[2 * sizeof(struct module_id)];
};

static inline struct module_id_text module_id_text(const struct module_id *id)
{
	struct module_id_text out = { "" };
	for (size_t i = 0; i < id->length && i < sizeof(id->bytes); i++) {
		out.text[2 * i] = "0123456789abcdef"[id->bytes[i] >> 4];
		out.text[2 * i + 1] = "0123456789abcdef"[id->bytes[i] & 15];
	}
	return out;
}

static inline bool module_id_parse(const char *text, struct module_id *id)
{
	size_t digits = strspn(text, "0123456789abcdefABCDEF");
	if (text[digits] || !digits || digits % 2 || digits / 2 > sizeof(id->bytes))
		return false;
	*id = (struct module_id){ .length = digits / 2 };
	for (size_t i = 0; i < digits; i++) {
		int value = text[i] <= '9' ? text[i] - '0' : (text[i] | 0x20) - 'a' + 10;
		id->bytes[i / 2] = id->bytes[i / 2] << 4 | value;
	}
	return true;
}
