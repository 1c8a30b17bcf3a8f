// Implements arch/cpu.h, which includes it.
#pragma once
#include <cpuid.h>

// A hook is called from a stub that has saved only rdi, its argument. It saves what else it uses.
// The agent is built without vector registers, so that leaves the program's state whole.
#define ARCH_HOOK __attribute__((no_caller_saved_registers))

// Were the compiler to see the call, the caller would save every register on every path. The agent
// is built without a red zone, which this would overwrite.
#define ARCH_CALL_HOOK(hook, first, second) \
	__asm__ volatile("call " #hook : : "D"(first), "S"(second) : "cc", "memory")

// The return address lies at sp, so it is loaded only where it is wanted.
struct arch_caller {
	const uint64_t *sp;
};

// Between a hook's return address and the patched function's lies the rdi that the stub saved.
#define ARCH_HOOK_CALLER() ((struct arch_caller){ (const uint64_t *)__builtin_dwarf_cfa() + 1 })
#define ARCH_WRAPPER_CALLER() ((struct arch_caller){ (const uint64_t *)__builtin_dwarf_cfa() - 1 })

static inline uint64_t arch_return_address(struct arch_caller caller)
{
	return *caller.sp;
}

static inline uint64_t arch_outer_return_address(struct arch_caller caller, size_t words_above)
{
	return caller.sp[words_above];
}

static inline bool arch_call_is_pending(const uint64_t *sp, uint64_t return_address)
{
	return *sp == return_address;
}

#define ARCH_SAVE_FRAME_POINTER() __asm__ volatile("" ::: "rbp")

static inline uint64_t arch_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

static inline bool arch_ticks_are_invariant(void)
{
	unsigned unused, power_features;
	return __get_cpuid(0x80000007, &unused, &unused, &unused, &power_features) &&
	       (power_features >> 8 & 1);
}

static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

static inline int32_t arch_thread_offset(const void *thread_variable)
{
	// Left to see the address, gcc narrows the load of its offset, which assemblers refuse.
	__asm__("" : "+r"(thread_variable));
	return (int32_t)((const char *)thread_variable - (const char *)__builtin_thread_pointer());
}

static inline bool arch_has_shadow_stack(void)
{
	uint64_t pointer = 0;
	__asm__ volatile("rdsspq %0" : "+r"(pointer)); // A no-op where there is none.
	return pointer != 0;
}

enum { X86_PATCH_BLOCK = 16 }; // What cmpxchg16b replaces in one step, if it is aligned.

static inline bool arch_can_jump(uintptr_t from, uintptr_t to)
{
	return (intptr_t)(to - from) == (int32_t)(to - from) &&
	       from % X86_PATCH_BLOCK + ARCH_JUMP_SIZE <= X86_PATCH_BLOCK;
}

static inline void arch_encode_jump(uint8_t jump[ARCH_JUMP_SIZE], uintptr_t from, uintptr_t to)
{
	int32_t distance = (int32_t)(to - from - ARCH_JUMP_SIZE);
	jump[0] = 0xe9;
	__builtin_memcpy(jump + 1, &distance, sizeof(distance));
}

static inline uint8_t *arch_system_call_site(uint8_t *function, uint32_t number)
{
	const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
	// mov eax, NUMBER; syscall
	const uint8_t call[] = { 0xb8, number, number >> 8, 0, 0, 0x0f, 0x05 };
	if (__builtin_memcmp(function, endbr64, sizeof(endbr64)) == 0)
		function += sizeof(endbr64);
	return __builtin_memcmp(function, call, sizeof(call)) == 0 ? function : NULL;
}

static inline void arch_copy_bytes(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void arch_fill_bytes(void *to, int byte, size_t size)
{
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}

static inline void arch_replace_code(uint8_t *site, const uint8_t bytes[ARCH_JUMP_SIZE])
{
	size_t offset = (uintptr_t)site % X86_PATCH_BLOCK;
	uint64_t *block = (uint64_t *)(site - offset), low = block[0], high = block[1];
	uint64_t with[2] = { low, high };
	__builtin_memcpy((uint8_t *)with + offset, bytes, ARCH_JUMP_SIZE);
	__asm__ volatile("lock cmpxchg16b %0"
			 : "+m"(*(unsigned __int128 *)block), "+a"(low), "+d"(high)
			 : "b"(with[0]), "c"(with[1])
			 : "cc", "memory");
}

// Every kind is a 32-bit field.
static inline void arch_apply_fixup(uint8_t *code, struct arch_fixup fixup, uint64_t addend)
{
	uint32_t field;
	__builtin_memcpy(&field, code + fixup.offset, sizeof(field));
	field += addend;
	__builtin_memcpy(code + fixup.offset, &field, sizeof(field));
}
