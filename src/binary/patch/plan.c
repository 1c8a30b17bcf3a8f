#include "binary/patch/plan.h"

#include "abi/slots.h"
#include "arch/stub.h"
#include "binary/elf/symtab.h"
#include "binary/patch/sites.h"

struct patch *patch_for(patch_vec *patches, const struct arch_site *site)
{
	VEC_EACH(patch, patches)
		if (patch->site.address == site->address)
			return patch;
	return vec_push(patches, { .site = *site });
}

void patch_libc_call(const struct image *image, const function_vec *functions, enum libc_call call,
		     patch_vec *patches)
{
	// Before glibc 2.34, libc's own only passed the call on to libpthread's.
	if ((call == CALL_pthread_cond_wait || call == CALL_pthread_cond_timedwait) &&
	    !symtab_export(image, "pthread_create"))
		return;
	uint64_t start = symtab_export(image, call_name(call));
	const struct function *function = start ? functions_find(functions, start) : NULL;
	struct arch_site site;
	if (!function || function->start != start ||
	    sites_check_function(image, functions, function, &site))
		return;
	patch_for(patches, &site)->wrapper = call + 1;
}

void patch_openssl_calls(const struct image *image, const function_vec *functions,
			 patch_vec *patches)
{
	patch_libc_call(image, functions, CALL_SSL_read, patches);
	patch_libc_call(image, functions, CALL_SSL_read_ex, patches);
}

static void emit_stub(struct arch_stubs *stubs, const struct patch *patch, struct plan *plan)
{
	if (patch->trace)
		arch_emit_hook_call(stubs, HOOK_TRACE, patch->trace - 1);
	// The marker goes first, so that a vote by the same function counts for the new unit.
	if (patch->marker)
		arch_emit_hook_call(stubs, HOOK_MARKER, patch->marker - 1);
	if (patch->guard)
		arch_emit_vote(stubs, offsetof(struct slot, votes), patch->guard - 1);
	if (patch->wrapper) {
		arch_emit_hook_jump(stubs, HOOK_FIRST_WRAPPER + patch->wrapper - 1);
		plan->originals[patch->wrapper - 1] = stubs->code.count;
	}
	arch_emit_displaced(stubs, &patch->site);
}

// The whole page, as the kernel maps it: beyond the segment too, and zeroed past the file's end.
static uint64_t hash_page(const struct image *image, const struct plan_site *site)
{
	uint64_t words[ARCH_PAGE_SIZE / sizeof(uint64_t)] = { 0 };
	size_t available, before = site->address - plan_site_page(site);
	const uint8_t *bytes = image_bytes(image, site->address, &available);
	if (bytes && (size_t)(bytes - image->data) >= before)
		memcpy(words, bytes - before,
		       MIN(sizeof(words), image->size - (bytes - before - image->data)));
	return plan_hash_page(words);
}

#define APPEND(end, vec) \
	((vec)->count ? mempcpy(end, (vec)->items, (vec)->count * sizeof(*(vec)->items)) : (end))

struct plan *plan_build(const struct image *image, enum phase phase, uint32_t module,
			patch_vec *patches)
{
	struct plan head = { .id = image->id, .phase = phase, .module = module };
	AUTO_VEC VEC(struct plan_site) sites = { 0 };
	AUTO_VEC u64_vec hashes = { 0 };
	struct arch_stubs stubs;
	arch_stubs_init(&stubs, HOOK_COUNT);
	vec_sort(patches, compare_u64);
	VEC_EACH(patch, patches) {
		struct plan_site *site =
			vec_push(&sites, { patch->site.address, stubs.code.count });
		memcpy(site->original, patch->site.code, ARCH_JUMP_SIZE);
		emit_stub(&stubs, patch, &head);
		if (site == sites.items || plan_site_page(site) != plan_site_page(site - 1))
			vec_push(&hashes, hash_page(image, site));
	}
	head.page_count = hashes.count;
	head.site_count = sites.count;
	head.fixup_count = stubs.fixups.count;
	head.code_size = stubs.code.count;

	struct plan *plan = xcalloc(1, plan_size(&head));
	*plan = head;
	void *end = APPEND((void *)(plan + 1), &hashes);
	end = APPEND(end, &sites);
	end = APPEND(end, &stubs.fixups);
	memcpy(end, stubs.code.items, head.code_size);
	arch_stubs_free(&stubs);
	return plan;
}
