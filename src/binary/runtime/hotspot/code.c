#include "binary/runtime/hotspot/code.h"

#include "base/text.h"

enum { MOST_INLINED = 128, MOST_REMEMBERED_FRAMES = 1 << 15 };

bool hotspot_read_code_heaps(struct hotspot *vm)
{
	struct peeker *memory = vm->memory;
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t list = peek_u64(memory, layout->statics.code_heaps);
	uint64_t items = peek_u64(memory, list + layout->growable.items);
	uint32_t count = peek_u32(memory, list + layout->growable.length);
	for (size_t i = 0; i < MIN(count, LENGTH(vm->code_heaps)); i++) {
		uint64_t heap = peek_u64(memory, items + i * WORD);
		uint64_t space = heap + layout->code_heap.memory;
		uint64_t start = peek_u64(memory, space + layout->code_heap.low);
		vm->code_heaps[i] = (struct code_heap){
			start,
			peek_u64(memory, space + layout->code_heap.high) - start,
			peek_u64(memory,
				 heap + layout->code_heap.segment_map + layout->code_heap.low),
			peek_u32(memory, heap + layout->code_heap.segment_shift) % 64,
		};
	}
	return count && !memory->has_failed;
}

static const struct code_heap *heap_at(const struct hotspot *vm, uint64_t pc)
{
	for (size_t i = 0; i < LENGTH(vm->code_heaps); i++)
		if (pc - vm->code_heaps[i].start < vm->code_heaps[i].size)
			return &vm->code_heaps[i];
	return NULL;
}

bool hotspot_is_generated(const struct hotspot *vm, uint64_t pc)
{
	return heap_at(vm, pc);
}

// The map has a byte for each segment, which says how far to go back towards its block's first.
static uint64_t find_block(struct hotspot *vm, const struct code_heap *heap, uint64_t pc)
{
	enum { FREE_SEGMENT = 0xff };
	uint64_t segment = (pc - heap->start) >> heap->segment_shift;
	for (uint8_t back; (back = peek_u8(vm->memory, heap->segment_map + segment));) {
		if (back == FREE_SEGMENT || back > segment)
			return 0;
		segment -= back;
	}
	return heap->start + (segment << heap->segment_shift);
}

static enum blob_kind kind_of(const char *name)
{
	if (!strcmp(name, "nmethod"))
		return BLOB_COMPILED;
	if (!strcmp(name, "native nmethod"))
		return BLOB_NATIVE_WRAPPER;
	if (!strcmp(name, "Interpreter"))
		return BLOB_INTERPRETER;
	if (strcasestr(name, "continuation"))
		return BLOB_CONTINUATION;
	return text_starts_with(name, "upcall_stub") ? BLOB_UPCALL : BLOB_STUB;
}

struct blob hotspot_find_blob(struct hotspot *vm, uint64_t pc)
{
	const struct hotspot_layout *layout = &vm->layout;
	const struct code_heap *heap = heap_at(vm, pc);
	uint64_t block = heap ? find_block(vm, heap, pc) : 0;
	if (!block || !peek_u8(vm->memory, block + layout->code_heap.block_is_used))
		return (struct blob){ BLOB_NONE };
	uint64_t blob = block + layout->code_heap.block_size;
	const char *name =
		hotspot_constant_text(vm->runtime, peek_u64(vm->memory, blob + layout->blob.name));
	int32_t words = (int32_t)peek_u32(vm->memory, blob + layout->blob.frame_words);
	return (struct blob){ vm->memory->has_failed ? BLOB_NONE : kind_of(name), blob,
			      (uint64_t)MAX(words, 0) * WORD, name };
}

// A field that gives an address as an offset from `base`.
static uint64_t read_offset(struct hotspot *vm, uint64_t base, uint64_t field)
{
	return base + peek_u32(vm->memory, field);
}

// A field that held an address within the blob, and that JDK 25 has as an offset.
static uint64_t read_inner_address(struct hotspot *vm, uint64_t blob, uint64_t field)
{
	return vm->layout.version >= 25 ? read_offset(vm, blob, blob + field)
					: peek_u64(vm->memory, blob + field);
}

bool hotspot_is_deoptimized(struct hotspot *vm, const struct blob *nmethod, uint64_t pc,
			    uint64_t *distance)
{
	const struct hotspot_layout *layout = &vm->layout;
	*distance = peek_u32(vm->memory, nmethod->address + layout->nmethod.original_pc);
	return pc == read_inner_address(vm, nmethod->address, layout->nmethod.deopt_handler) ||
	       pc == read_inner_address(vm, nmethod->address, layout->nmethod.deopt_handle_handler);
}

struct debug_info {
	uint64_t code, pcs, pcs_end, scopes, metadata;
};

static struct debug_info read_debug_info(struct hotspot *vm, uint64_t nmethod)
{
	const struct hotspot_layout *layout = &vm->layout;
	struct debug_info info = { read_inner_address(vm, nmethod, layout->blob.code) };
	if (layout->version < 25) {
		info.pcs = read_offset(vm, nmethod, nmethod + layout->nmethod.pcs);
		info.pcs_end = read_offset(vm, nmethod, nmethod + layout->nmethod.pcs_end);
		info.scopes = peek_u64(vm->memory, nmethod + layout->nmethod.scopes);
		info.metadata = read_offset(vm, nmethod, nmethod + layout->nmethod.metadata);
		return info;
	}
	uint64_t immutable = peek_u64(vm->memory, nmethod + layout->nmethod.immutable_data);
	uint64_t mutable = peek_u64(vm->memory, nmethod + layout->blob.mutable_data);
	info.pcs = read_offset(vm, immutable, nmethod + layout->nmethod.pcs);
	info.pcs_end = info.scopes = read_offset(vm, immutable, nmethod + layout->nmethod.scopes);
	info.metadata = read_offset(vm, mutable, nmethod + layout->blob.relocation_size);
	return info;
}

static uint64_t described_pc(struct hotspot *vm, const struct debug_info *info, uint64_t pc_desc)
{
	// The first is a sentinel, whose offset is -1.
	int32_t offset = (int32_t)peek_u32(vm->memory, pc_desc + vm->layout.pc_desc.pc);
	return info->code + (uint64_t)offset;
}

// The first PcDesc at or after pc, or 0. Each describes the instructions that lead up to it.
static uint64_t find_pc_desc(struct hotspot *vm, const struct debug_info *info, uint64_t pc)
{
	uint64_t size = MAX(vm->layout.pc_desc.size, 1U);
	uint64_t count = (info->pcs_end - info->pcs) / size, low = 0;
	for (uint64_t high = count; low < high;) {
		uint64_t middle = low + (high - low) / 2;
		if (described_pc(vm, info, info->pcs + middle * size) < pc)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count ? info->pcs + low * size : 0;
}

bool hotspot_is_described(struct hotspot *vm, const struct blob *nmethod, uint64_t pc)
{
	struct debug_info info = read_debug_info(vm, nmethod->address);
	uint64_t pc_desc = find_pc_desc(vm, &info, pc);
	return pc_desc && described_pc(vm, &info, pc_desc) == pc;
}

static void note_method(struct hotspot *vm, uint64_t address, uint32_t bci)
{
	struct java_method method = hotspot_read_method(vm, address);
	vec_push(&vm->place_frames, hotspot_method_frame(vm, &method, bci));
}

// A scope begins with its caller's offset, its method's number, and its bci plus 1.
static void note_scopes(struct hotspot *vm, uint64_t nmethod, uint64_t address)
{
	struct debug_info info = read_debug_info(vm, nmethod);
	uint64_t pc_desc = address ? find_pc_desc(vm, &info, address + 1) : 0;
	uint32_t scope = pc_desc ? peek_u32(vm->memory, pc_desc + vm->layout.pc_desc.scope) : 0;
	if (!scope)
		note_method(vm, peek_u64(vm->memory, nmethod + vm->layout.nmethod.method), NO_BCI);
	for (int depth = 0; scope && depth < MOST_INLINED && !vm->memory->has_failed; depth++) {
		uint64_t at = info.scopes + scope;
		scope = hotspot_next_number(vm, &at);
		uint64_t index = hotspot_next_number(vm, &at) - 1;
		uint32_t bci = MAX(hotspot_next_number(vm, &at), 1U) - 1;
		note_method(vm, peek_u64(vm->memory, info.metadata + index * WORD), bci);
	}
	vm->memory->has_failed |= scope != 0;
}

static bool push_remembered(struct hotspot *vm, uint64_t key, struct stack *out)
{
	uint64_t start = map_get(&vm->place_starts, key);
	for (size_t i = start - 1; start && vm->place_frames.items[i].name; i++)
		stack_push(out, vm->place_frames.items[i]);
	return start;
}

static size_t begin_place(struct hotspot *vm)
{
	if (vm->place_frames.count >= MOST_REMEMBERED_FRAMES) {
		map_free(&vm->place_starts);
		vm->place_frames.count = 0;
	}
	return vm->place_frames.count;
}

static bool end_place(struct hotspot *vm, uint64_t key, size_t start, struct stack *out)
{
	if (vm->memory->has_failed) {
		vm->place_frames.count = start;
		return false;
	}
	vec_extend(&vm->place_frames, 1);
	*map_at(&vm->place_starts, key) = start + 1;
	return push_remembered(vm, key, out);
}

bool hotspot_push_compiled(struct hotspot *vm, const struct blob *nmethod, uint64_t address,
			   struct stack *out)
{
	// The code cache's memory is used again, but a compilation's id is not.
	uint32_t id = peek_u32(vm->memory, nmethod->address + vm->layout.nmethod.id);
	uint64_t key = hash_mix(hash_mix(hash_mix(0, nmethod->address), id), address);
	if (push_remembered(vm, key, out))
		return true;
	size_t start = begin_place(vm);
	note_scopes(vm, nmethod->address, address);
	return end_place(vm, key, start, out);
}

bool hotspot_push_interpreted(struct hotspot *vm, const struct java_method *method, uint32_t bci,
			      struct stack *out)
{
	// An unloaded class's memory may go to another, so its name is part of the key.
	uint64_t class_name = peek_u64(vm->memory, method->klass + vm->layout.klass.name);
	uint64_t key = hash_mix(hash_mix(0, method->constant), class_name);
	key = hash_mix(hash_mix(key, method->code_size), bci);
	if (push_remembered(vm, key, out))
		return true;
	size_t start = begin_place(vm);
	vec_push(&vm->place_frames, hotspot_method_frame(vm, method, bci));
	return end_place(vm, key, start, out);
}
