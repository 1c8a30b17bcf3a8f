#include "base/file.h"
#include "binary/unwind/unwind.h"
#include "unit.h"

#include <link.h>

// Code with no unwind rules, as a compiler makes it when it is told to leave them out.
__asm__(".pushsection .text\n"
	".fill 64, 1, 0x90\n"
	"bare_function: call bare_function\n"
	"bare_return: ret\n"
	".popsection\n");
extern const char bare_return[] __attribute__((visibility("hidden")));

static int map_own_code(struct dl_phdr_info *module, size_t size, void *space)
{
	AUTO_FREE char *path = file_read_link("/proc/self/exe");
	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &module->dlpi_phdr[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			space_map(space, module->dlpi_addr + segment->p_vaddr, segment->p_memsz,
				  segment->p_offset, path, &(struct module_id){ 0 });
	}
	return true; // The executable comes first, and is enough.
}

// Every word could be the caller's, and so there are 2048 ways to go on from each of them.
static void deep_recursion_without_rules_is_given_up(void **state)
{
	static uint64_t words[CAPTURE_STACK_SIZE / sizeof(uint64_t)];
	for (size_t i = 0; i < LENGTH(words); i++)
		words[i] = (uintptr_t)bare_return;
	struct file_cache files = { 0 };
	struct space *space = space_new(&files, getpid());
	dl_iterate_phdr(map_own_code, space);
	struct arch_registers registers = { 0 };
	arch_set_register(&registers, ARCH_REG_PC, (uintptr_t)bare_return);
	arch_set_register(&registers, ARCH_REG_SP, (uintptr_t)words);

	static struct stack stack;
	alarm(20);
	unwind_copy(space, &registers, (const uint8_t *)words, sizeof(words), &stack);
	alarm(0);
	assert_false(stack.is_whole);
	assert_int_equal(stack.count, 1);
	assert_non_null(stack.frames[0].file->image);
	space_free(space);
	file_cache_free(&files);
}

RUN_TESTS(TEST(deep_recursion_without_rules_is_given_up))
