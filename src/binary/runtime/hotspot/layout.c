#include "binary/runtime/hotspot/layout.h"

#include <errno.h>

enum { JDK_17 = 1, JDK_21 = 2, JDK_25 = 4, EVERY_JDK = 7 };

struct wanted {
	size_t member;
	const char *name, *field; // Only a field has both.
	unsigned needed_by;
};

#define AT(member) offsetof(struct hotspot_layout, member)

static const struct wanted wanted[] = {
	{ AT(statics.version), "Abstract_VM_Version", "_vm_major_version", EVERY_JDK },
	{ AT(statics.release), "Abstract_VM_Version", "_s_vm_release", EVERY_JDK },
	{ AT(statics.code_heaps), "CodeCache", "_heaps", EVERY_JDK },
	{ AT(statics.call_stub_return), "StubRoutines", "_call_stub_return_address", EVERY_JDK },
	{ AT(statics.threads), "ThreadsSMRSupport", "_java_thread_list", EVERY_JDK },
	{ AT(statics.heap), "Universe", "_collectedHeap", EVERY_JDK },
	{ AT(statics.symbols), "Symbol", "_vm_symbols[0]", EVERY_JDK },
	{ AT(statics.flags), "JVMFlag", "flags", EVERY_JDK },
	{ AT(statics.flag_count), "JVMFlag", "numFlags", EVERY_JDK },
	{ AT(statics.oop_base), "CompressedOops", "_narrow_oop._base", JDK_17 | JDK_21 },
	{ AT(statics.oop_base), "CompressedOops", "_base", JDK_25 },
	{ AT(statics.oop_shift), "CompressedOops", "_narrow_oop._shift", JDK_17 | JDK_21 },
	{ AT(statics.oop_shift), "CompressedOops", "_shift", JDK_25 },
	{ AT(statics.klass_base), "CompressedKlassPointers", "_narrow_klass._base",
	  JDK_17 | JDK_21 },
	{ AT(statics.klass_base), "CompressedKlassPointers", "_base", JDK_25 },
	{ AT(statics.klass_shift), "CompressedKlassPointers", "_narrow_klass._shift",
	  JDK_17 | JDK_21 },
	{ AT(statics.klass_shift), "CompressedKlassPointers", "_shift", JDK_25 },
	{ AT(growable.length), "GrowableArrayBase", "_len", EVERY_JDK },
	{ AT(growable.items), "GrowableArray<int>", "_data", EVERY_JDK },
	{ AT(threads.length), "ThreadsList", "_length", EVERY_JDK },
	{ AT(threads.items), "ThreadsList", "_threads", EVERY_JDK },
	{ AT(code_heap.memory), "CodeHeap", "_memory", EVERY_JDK },
	{ AT(code_heap.segment_map), "CodeHeap", "_segmap", EVERY_JDK },
	{ AT(code_heap.segment_shift), "CodeHeap", "_log2_segment_size", EVERY_JDK },
	{ AT(code_heap.low), "VirtualSpace", "_low_boundary", EVERY_JDK },
	{ AT(code_heap.high), "VirtualSpace", "_high_boundary", EVERY_JDK },
	{ AT(code_heap.block_size), "HeapBlock", "", EVERY_JDK },
	{ AT(code_heap.block_is_used), "HeapBlock::Header", "_used", EVERY_JDK },
	{ AT(blob.name), "CodeBlob", "_name", EVERY_JDK },
	{ AT(blob.frame_words), "CodeBlob", "_frame_size", EVERY_JDK },
	{ AT(blob.code), "CodeBlob", "_code_begin", JDK_17 | JDK_21 },
	{ AT(blob.code), "CodeBlob", "_code_offset", JDK_25 },
	{ AT(blob.mutable_data), "CodeBlob", "_mutable_data", JDK_25 },
	{ AT(blob.relocation_size), "CodeBlob", "_relocation_size", JDK_25 },
	{ AT(nmethod.method), "CompiledMethod", "_method", JDK_17 | JDK_21 },
	{ AT(nmethod.method), "nmethod", "_method", JDK_25 },
	{ AT(nmethod.id), "nmethod", "_compile_id", EVERY_JDK },
	{ AT(nmethod.immutable_data), "nmethod", "_immutable_data", JDK_25 },
	{ AT(nmethod.metadata), "nmethod", "_metadata_offset", JDK_17 | JDK_21 },
	{ AT(nmethod.scopes), "CompiledMethod", "_scopes_data_begin", JDK_17 | JDK_21 },
	{ AT(nmethod.scopes), "nmethod", "_scopes_data_offset", JDK_25 },
	{ AT(nmethod.pcs), "nmethod", "_scopes_pcs_offset", EVERY_JDK },
	{ AT(nmethod.pcs_end), "nmethod", "_dependencies_offset", JDK_17 | JDK_21 },
	{ AT(nmethod.deopt_handler), "CompiledMethod", "_deopt_handler_begin", JDK_17 | JDK_21 },
	{ AT(nmethod.deopt_handler), "nmethod", "_deopt_handler_offset", JDK_25 },
	{ AT(nmethod.deopt_handle_handler), "CompiledMethod", "_deopt_mh_handler_begin",
	  JDK_17 | JDK_21 },
	{ AT(nmethod.deopt_handle_handler), "nmethod", "_deopt_mh_handler_offset", JDK_25 },
	{ AT(nmethod.original_pc), "nmethod", "_orig_pc_offset", EVERY_JDK },
	{ AT(pc_desc.size), "PcDesc", "", EVERY_JDK },
	{ AT(pc_desc.pc), "PcDesc", "_pc_offset", EVERY_JDK },
	{ AT(pc_desc.scope), "PcDesc", "_scope_decode_offset", EVERY_JDK },
	{ AT(method.constant), "Method", "_constMethod", EVERY_JDK },
	{ AT(method.size), "ConstMethod", "", EVERY_JDK },
	{ AT(method.pool), "ConstMethod", "_constants", EVERY_JDK },
	{ AT(method.flags), "ConstMethod", "_flags", JDK_17 },
	{ AT(method.flags), "ConstMethod", "_flags._flags", JDK_21 | JDK_25 },
	{ AT(method.has_lines), "ConstMethod::_has_linenumber_table", "", JDK_17 },
	{ AT(method.has_lines), "ConstMethodFlags::_misc_has_linenumber_table", "",
	  JDK_21 | JDK_25 },
	{ AT(method.code_size), "ConstMethod", "_code_size", EVERY_JDK },
	{ AT(method.name), "ConstMethod", "_name_index", EVERY_JDK },
	{ AT(pool.size), "ConstantPool", "", EVERY_JDK },
	{ AT(pool.holder), "ConstantPool", "_pool_holder", EVERY_JDK },
	{ AT(pool.cache), "ConstantPool", "_cache", EVERY_JDK },
	{ AT(pool.source), "ConstantPool", "_source_file_name_index", EVERY_JDK },
	{ AT(klass.name), "Klass", "_name", EVERY_JDK },
	{ AT(klass.super), "Klass", "_super", EVERY_JDK },
	{ AT(klass.mirror), "Klass", "_java_mirror", EVERY_JDK },
	{ AT(klass.loader_data), "Klass", "_class_loader_data", EVERY_JDK },
	{ AT(klass.loader), "ClassLoaderData", "_class_loader", EVERY_JDK },
	{ AT(klass.pool), "InstanceKlass", "_constants", EVERY_JDK },
	{ AT(klass.fields), "InstanceKlass", "_fields", JDK_17 },
	{ AT(klass.fields), "InstanceKlass", "_fieldinfo_stream", JDK_21 | JDK_25 },
	{ AT(symbol.length), "Symbol", "_length", EVERY_JDK },
	{ AT(symbol.text), "Symbol", "_body", EVERY_JDK },
	{ AT(thread.object), "JavaThread", "_threadObj", EVERY_JDK },
	{ AT(thread.anchor), "JavaThread", "_anchor", EVERY_JDK },
	{ AT(thread.stack_base), "JavaThread", "_stack_base", EVERY_JDK },
	{ AT(thread.stack_size), "JavaThread", "_stack_size", EVERY_JDK },
	{ AT(thread.os_thread), "JavaThread", "_osthread", JDK_17 | JDK_21 },
	{ AT(thread.os_thread), "Thread", "_osthread", JDK_25 },
	{ AT(thread.tid), "OSThread", "_thread_id", EVERY_JDK },
	{ AT(thread.pending_monitor), "JavaThread", "_current_pending_monitor", EVERY_JDK },
	{ AT(thread.owner_id), "JavaThread", "_monitor_owner_id", JDK_25 },
	{ AT(thread.lock_stack), "JavaThread", "_lock_stack", JDK_21 | JDK_25 },
	{ AT(thread.lock_stack_top), "LockStack", "_top", JDK_21 | JDK_25 },
	{ AT(thread.lock_stack_base), "LockStack", "_base[0]", JDK_21 | JDK_25 },
	{ AT(anchor.sp), "JavaFrameAnchor", "_last_Java_sp", EVERY_JDK },
	{ AT(anchor.pc), "JavaFrameAnchor", "_last_Java_pc", EVERY_JDK },
	{ AT(anchor.fp), "JavaFrameAnchor", "_last_Java_fp", EVERY_JDK },
	{ AT(monitor.object), "ObjectMonitor", "_object", EVERY_JDK },
	{ AT(monitor.owner), "ObjectMonitor", "_owner", EVERY_JDK },
	{ AT(monitor.stack_locker), "ObjectMonitor", "_stack_locker", JDK_25 },
	{ AT(flag.size), "JVMFlag", "", EVERY_JDK },
	{ AT(flag.name), "JVMFlag", "_name", EVERY_JDK },
	{ AT(flag.address), "JVMFlag", "_addr", EVERY_JDK },
	// It was renamed in an update of JDK 21.
	{ AT(is_collecting), "CollectedHeap", "_is_gc_active", JDK_17 | JDK_21 },
	{ AT(is_collecting), "CollectedHeap", "_is_stw_gc_active", JDK_25 },
	{ AT(mark_klass_shift), "markWord::klass_shift", "", JDK_25 },
};

struct reading {
	struct runtime *runtime;
	struct map row_of_name; // To a place in `wanted`, plus 1.
	uint64_t values[sizeof(struct hotspot_layout) / sizeof(uint64_t)];
	bool is_found[sizeof(struct hotspot_layout) / sizeof(uint64_t)];
};

const char *hotspot_constant_text(const struct runtime *runtime, uint64_t address)
{
	enum { LONGEST = 128 };
	size_t available;
	const uint8_t *text =
		image_bytes(runtime->module->image, address - runtime->bias, &available);
	return text && memchr(text, 0, MIN(available, (size_t)LONGEST)) ? (const char *)text : "";
}

static uint64_t hash_name(const char *name, const char *field)
{
	return hash_mix_text(hash_mix_text(0, name), field);
}

static uint64_t read_export(struct runtime *runtime, const char *table, const char *suffix)
{
	const char *name = peek_format(runtime->memory, "gHotSpotVM%s%s", table, suffix);
	return peek_u64(runtime->memory, runtime_export(runtime, name));
}

// The names are those of the exports that describe the table. Only fields have the last two.
struct table {
	const char *name, *name_column, *value_column, *field_column, *address_column;
};

static const struct table tables[] = {
	{ "Struct", "EntryTypeNameOffset", "EntryOffsetOffset", "EntryFieldNameOffset",
	  "EntryAddressOffset" },
	{ "Type", "EntryTypeNameOffset", "EntrySizeOffset" },
	{ "IntConstant", "EntryNameOffset", "EntryValueOffset" },
	{ "LongConstant", "EntryNameOffset", "EntryValueOffset" },
};

static void read_table(struct reading *reading, const struct table *table)
{
	struct runtime *runtime = reading->runtime;
	struct peeker *memory = runtime->memory;
	bool has_fields = table->field_column;
	uint64_t stride = read_export(runtime, table->name, "EntryArrayStride"),
		 name_at = read_export(runtime, table->name, table->name_column),
		 value_at = read_export(runtime, table->name, table->value_column),
		 field_at = has_fields ? read_export(runtime, table->name, table->field_column) : 0,
		 address_at =
			 has_fields ? read_export(runtime, table->name, table->address_column) : 0;
	for (uint64_t entry = read_export(runtime, table->name, "s"), name;
	     stride && (name = peek_u64(memory, entry + name_at)); entry += stride) {
		uint64_t field = has_fields ? peek_u64(memory, entry + field_at) : 0;
		uint64_t row =
			map_get(&reading->row_of_name,
				hash_name(hotspot_constant_text(runtime, name),
					  field ? hotspot_constant_text(runtime, field) : ""));
		if (!row)
			continue;
		size_t index = wanted[row - 1].member / sizeof(uint64_t);
		uint64_t address = has_fields ? peek_u64(memory, entry + address_at) : 0;
		reading->values[index] = address ?: peek_u32(memory, entry + value_at);
		reading->is_found[index] = true;
	}
}

static bool has_all_needed(const struct reading *reading, unsigned version)
{
	unsigned jdk = version == 17 ? JDK_17 : version == 21 ? JDK_21 : version == 25 ? JDK_25 : 0;
	for (size_t i = 0; i < LENGTH(wanted); i++)
		if (wanted[i].needed_by & jdk &&
		    !reading->is_found[wanted[i].member / sizeof(uint64_t)])
			return false;
	return jdk;
}

struct error *hotspot_read_layout(struct runtime *runtime, struct hotspot_layout *out)
{
	struct peeker *memory = runtime->memory;
	struct reading reading = { runtime };
	for (size_t i = 0; i < LENGTH(wanted); i++)
		*map_at(&reading.row_of_name, hash_name(wanted[i].name, wanted[i].field)) = i + 1;
	for (size_t i = 0; i < LENGTH(tables); i++)
		read_table(&reading, &tables[i]);
	map_free(&reading.row_of_name);
	struct hotspot_layout layout;
	memcpy(&layout, reading.values, sizeof(layout));
	// The library's constructors fill the tables in, and the call stub is made soon afterwards.
	if (!peek_u64(memory, layout.statics.call_stub_return) || memory->has_failed)
		return error_os(EAGAIN, "HotSpot has not started");
	layout.version = peek_u32(memory, layout.statics.version);
	if (!has_all_needed(&reading, layout.version))
		return error_new(
			"HotSpot %s is not a version that perfguard can read",
			hotspot_constant_text(runtime, peek_u64(memory, layout.statics.release)));
	*out = layout;
	return NULL;
}
