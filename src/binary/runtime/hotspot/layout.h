// Where HotSpot keeps things, from the tables that it exports for debuggers (vmStructs.cpp).
#pragma once
#include "binary/runtime/reader.h"

// Each member is a field's offset, a static field's address, a type's size or a constant.
struct hotspot_layout {
	unsigned version; // 17, 21 or 25.
	struct {
		uint64_t version, release, code_heaps, call_stub_return, threads, heap, symbols;
		uint64_t flags, flag_count, oop_base, oop_shift, klass_base, klass_shift;
	} statics;
	struct {
		uint64_t length, items;
	} growable, threads;
	struct {
		uint64_t memory, segment_map, segment_shift, low, high, block_size, block_is_used;
	} code_heap;
	struct {
		uint64_t name, frame_words, code, mutable_data, relocation_size;
	} blob;
	struct {
		uint64_t method, id, immutable_data, metadata, scopes, pcs, pcs_end;
		uint64_t deopt_handler, deopt_handle_handler, original_pc;
	} nmethod;
	struct {
		uint64_t size, pc, scope;
	} pc_desc;
	struct {
		uint64_t constant, size, pool, flags, has_lines, code_size, name;
	} method; // All but the first are of its ConstMethod.
	struct {
		uint64_t size, holder, cache, source;
	} pool;
	struct {
		uint64_t name, super, mirror, loader_data, loader, pool, fields;
	} klass;
	struct {
		uint64_t length, text;
	} symbol;
	struct {
		uint64_t object, anchor, stack_base, stack_size, os_thread, tid, pending_monitor;
		uint64_t owner_id, lock_stack, lock_stack_top, lock_stack_base;
	} thread;
	struct {
		uint64_t sp, pc, fp;
	} anchor;
	struct {
		uint64_t object, owner, stack_locker;
	} monitor;
	struct {
		uint64_t size, name, address;
	} flag;
	uint64_t is_collecting, mark_klass_shift;
};

MUST_CHECK struct error *hotspot_read_layout(struct runtime *runtime, struct hotspot_layout *out);
// A string constant of libjvm.so, by its address in the process; or "". It is borrowed.
const char *hotspot_constant_text(const struct runtime *runtime, uint64_t address);
