#include "binary/runtime/hotspot/vm.h"

const char *hotspot_symbol_text(struct hotspot *vm, uint64_t symbol)
{
	return peek_text(vm->memory, symbol + vm->layout.symbol.text,
			 peek_u16(vm->memory, symbol + vm->layout.symbol.length));
}

const char *hotspot_pool_text(struct hotspot *vm, uint64_t pool, uint64_t index)
{
	uint64_t entries = pool + vm->layout.pool.size;
	return hotspot_symbol_text(vm, peek_u64(vm->memory, entries + index * WORD));
}

const char *hotspot_class_name(struct hotspot *vm, uint64_t klass)
{
	return hotspot_symbol_text(vm, peek_u64(vm->memory, klass + vm->layout.klass.name));
}

uint32_t hotspot_next_number(struct hotspot *vm, uint64_t *at)
{
	enum { MOST_BYTES = 5, BITS_PER_BYTE = 6, FIRST_CONTINUING = 192 };
	// Since JDK 20, a stream has no zero bytes.
	uint32_t excluded = vm->layout.version >= 20, sum = 0;
	for (unsigned i = 0; i < MOST_BYTES; i++) {
		uint32_t byte = peek_u8(vm->memory, (*at)++);
		sum += (byte - excluded) << (i * BITS_PER_BYTE);
		if (byte < FIRST_CONTINUING)
			break;
	}
	return sum;
}
