#include "guard/enter/inject/rewrite.h"

#include "abi/slots.h"
#include "binary/elf/system.h"
#include "guard/enter/inject/copy.h"
#include "guard/enter/inject/frames.h"

const struct injection *rewrite_find_injection(const struct image *image)
{
	return injection_find(image->segments, image->segment_count, image_segment_bytes, image);
}

static struct error *add_trampolines(struct copy *copy, const patch_vec *patches,
				     struct arch_trampolines *code)
{
	VEC_EACH(patch, patches) {
		uint8_t entry[ARCH_LONGEST_SITE];
		size_t size =
			arch_add_trampoline(code, &patch->site, patch->marker, patch->guard, entry);
		uint8_t *site = copy_at(copy, patch->site.address, size);
		if (!site)
			return error_new("a guard lies outside its code");
		memcpy(site, entry, size);
	}
	return NULL;
}

static struct error *add_boot(struct copy *copy, const char *agent_folder,
			      struct arch_trampolines *code)
{
	uint64_t debug = copy_find_dynamic(copy, DT_DEBUG);
	if (!debug)
		return error_hint(error_new("it has no DT_DEBUG, by which to find the C library"),
				  "Link it as a dynamic executable, without -z rodynamic.");
	AUTO_FREE char *agent = xasprintf("%s/" AGENT_FILE, agent_folder);
	AUTO_FREE char *complaint = xasprintf(
		"perfguard: cannot load %s, so the program goes unguarded. Install it there, or beside the program.\n",
		agent);
	const char *const paths[] = { agent, "$ORIGIN/" AGENT_FILE, NULL };
	const struct arch_boot boot = {
		.entry = copy->header.e_entry,
		.debug = debug,
		.variable = STORE_VARIABLE,
		.symbol = INJECTION_ENTRY,
		.paths = paths,
		.complaint = complaint,
	};
	copy->header.e_entry = arch_add_boot(code, &boot);
	return NULL;
}

static void add_injection(struct copy *copy, const char *profile_text)
{
	size_t size = strlen(profile_text);
	struct module_id digest;
	module_id_from_code((const uint8_t *)profile_text, size, &digest);
	AUTO_FREE struct injection *injection = xcalloc(1, sizeof(*injection) + size + 1);
	*injection = (struct injection){ INJECTION_MAGIC, ABI_VERSION, size };
	memcpy(&injection->profile_hash, digest.bytes, sizeof(injection->profile_hash));
	memcpy(injection + 1, profile_text, size + 1);
	copy_add_section(copy, ".perfguard", SHT_PROGBITS, _Alignof(struct injection), injection,
			 sizeof(*injection) + size);
}

// A file with no build ID is known by a hash of its code, which the jumps have changed.
static void keep_identity(struct copy *copy)
{
	const struct image *image = copy->image;
	struct module_id id;
	VEC_EACH(segment, &copy->segments) {
		size_t size = 0;
		const uint8_t *notes = segment->p_type == PT_NOTE
					       ? image_bytes(image, segment->p_vaddr, &size)
					       : NULL;
		if (notes && module_id_from_notes(notes, MIN(size, segment->p_filesz),
						  segment->p_align, &id))
			return;
	}
	struct {
		Elf64_Nhdr head;
		char owner[sizeof(ELF_NOTE_GNU)];
		uint64_t hash;
	} note = { { sizeof(note.owner), sizeof(note.hash), NT_GNU_BUILD_ID }, ELF_NOTE_GNU };
	memcpy(&note.hash, image->id.bytes, sizeof(note.hash));
	copy_add_section(copy, ".note.gnu.build-id", SHT_NOTE, 4, &note, sizeof(note));
}

// Returns whether the file had claimed to be fit for a shadow stack.
static bool clear_shadow_stack_property(struct copy *copy)
{
	const Elf64_Phdr *segment = image_segment(copy->image, PT_GNU_PROPERTY);
	uint8_t *note = segment ? copy_at(copy, segment->p_vaddr, segment->p_filesz) : NULL;
	struct {
		uint32_t type, size, bits;
	} property;
	for (size_t at = sizeof(Elf64_Nhdr) + sizeof(ELF_NOTE_GNU);
	     note && at + sizeof(property) <= segment->p_filesz;
	     at += 8 + ROUND_UP((size_t)property.size, 8)) {
		memcpy(&property, note + at, sizeof(property));
		if (property.type == ARCH_SHADOW_STACK_PROPERTY &&
		    (property.bits & ARCH_SHADOW_STACK_BIT)) {
			property.bits &= ~ARCH_SHADOW_STACK_BIT;
			memcpy(note + at, &property, sizeof(property));
			return true;
		}
	}
	return false;
}

struct error *rewrite_module(const struct image *image, const struct rewrite *wanted,
			     struct rewritten *out)
{
	if (!wanted->patches->count && !wanted->agent_folder)
		return error_new("there is nothing to build into it");
	CLEANUP(copy_free) struct copy copy;
	struct error *err = copy_open(image, &copy);
	if (err)
		return err;
	CLEANUP(arch_trampolines_free)
	struct arch_trampolines code = {
		.address = copy_next_page(&copy),
		.marker_hook_at = offsetof(struct injection, marker_hook),
		.slot_offset_at = offsetof(struct injection, slot_offset),
		.votes_at = offsetof(struct slot, votes),
	};
	err = add_trampolines(&copy, wanted->patches, &code);
	if (!err && wanted->agent_folder)
		err = add_boot(&copy, wanted->agent_folder, &code);
	if (err)
		return err;
	bool lost_shadow_stack = code.moves_call && clear_shadow_stack_property(&copy);
	arch_link_trampolines(&code);
	copy_begin_segment(&copy, PF_R | PF_X);
	copy_add_section(&copy, ".perfguard.text", SHT_PROGBITS, 16, code.stubs.code.items,
			 code.stubs.code.count);

	copy_begin_segment(&copy, PF_R);
	add_injection(&copy, wanted->profile_text);
	err = frames_rewrite(&copy, &code);
	if (err)
		return err;
	keep_identity(&copy);
	err = copy_finish(&copy);
	if (err)
		return err;
	*out = (struct rewritten){ copy.bytes, lost_shadow_stack };
	copy.bytes = (byte_vec){ 0 };
	return NULL;
}
