#include "binary/runtime/v8/layout.h"

#include "base/text.h"

#include <gelf.h>

#define PUBLISHED "v8dbg_"
#define INTERNAL "_ZN2v88internal"

// What each version leaves unpublished.
static const struct version {
	const char *number;
	struct v8_layout layout;
} versions[] = {
	// Node.js 18
	{ "10.2",
	  { .bytecode.positions = 32,
	    .code = { .data = 16, .positions = 24 },
	    .deopt = { .literals = 2, .id = 5, .shared = 6, .inlinings = 7 },
	    .position_flag_bits = 1 } },
	// Node.js 20
	{ "11.3",
	  { .bytecode.positions = 32,
	    .code = { .data = 16, .positions = 24, .size = 56 },
	    .position_flag_bits = 1 } },
	// Node.js 22
	{ "12.4",
	  { .bytecode.positions = 24,
	    .code = { .data = 8, .positions = 16 },
	    .position_flag_bits = 1 } },
	// Node.js 24
	{ "13.6",
	  { .bytecode.positions = 24,
	    .code = { .data = 8, .positions = 16 },
	    .position_flag_bits = 1,
	    .maglev_lacks_positions = true } },
	// Node.js 26
	{ "14.6",
	  { .bytecode.positions = 24,
	    .code = { .data = 8, .positions = 16 },
	    .position_flag_bits = 2 } },
};

#define AT(member) offsetof(struct v8_layout, member)

// Only the start of each name is given, as it ends with a C++ type, which changes often. Where two
// fill one member, the later wins.
static const struct constant {
	const char *name;
	size_t member;
	bool is_optional;
} constants[] = {
	{ "TaggedSize", AT(word_size) },
	{ "FirstNonstringType", AT(type.first_nonstring) },
	{ "type_Map__", AT(type.map) },
	{ "type_Oddball__", AT(type.oddball) },
	{ "type_JSFunction__", AT(type.function) },
	{ "type_SharedFunctionInfo__", AT(type.shared) },
	{ "type_ScopeInfo__", AT(type.scope) },
	{ "type_Script__", AT(type.script) },
	{ "type_BytecodeArray__", AT(type.bytecode) },
	{ "type_InterpreterData__", AT(type.interpreter_data) },
	{ "type_Code__", AT(type.code) },
	{ "type_Code__", AT(type.instructions) },
	{ "type_InstructionStream__", AT(type.instructions) },
	{ "type_JSGlobalObject__", AT(type.global) },
	{ "type_PropertyCell__", AT(type.property_cell) },
	{ "type_PropertyArray__", AT(type.property_array) },
	{ "off_fp_context_or_frame_type", AT(frame.marker) },
	{ "off_fp_function", AT(frame.function) },
	{ "off_fp_bytecode_array", AT(frame.bytecode) },
	{ "off_fp_bytecode_offset", AT(frame.bytecode_offset) },
	{ "frametype_BuiltinExitFrame", AT(frame.builtin_exit) },
	{ "frametype_IrregexpFrame", AT(frame.regexp), .is_optional = true },
	{ "frametype_WasmFrame", AT(frame.wasm), .is_optional = true },
	{ "class_Map__instance_size_in_words__", AT(map.size) },
	{ "class_Map__instance_type__", AT(map.type) },
	{ "class_Map__prototype__", AT(map.prototype) },
	{ "class_FixedArrayBase__length__", AT(array.length) },
	{ "class_FixedArray__data__", AT(array.items) },
	{ "class_String__length__", AT(string.length) },
	{ "class_SeqOneByteString__chars__", AT(string.chars) },
	{ "class_ConsString__first__", AT(string.first) },
	{ "class_ConsString__second__", AT(string.second) },
	{ "class_SlicedString__parent__", AT(string.parent) },
	{ "class_SlicedString__offset__", AT(string.offset) },
	{ "class_ThinString__actual__", AT(string.actual) },
	{ "class_ExternalString__resource__", AT(string.resource) },
	{ "class_JSFunction__shared__", AT(function.shared) },
	{ "class_JSFunction__context__", AT(function.context) },
	{ "class_JSFunction__prototype_or_initial_map__", AT(function.prototype) },
	{ "class_SharedFunctionInfo__name_or_scope_info__", AT(shared.name) },
	{ "class_SharedFunctionInfo__script_", AT(shared.script) },
	{ "scopeinfo_idx_ncontextlocals", AT(scope.local_count) },
	{ "scopeinfo_idx_first_vars", AT(scope.locals) },
	{ "class_Script__source__", AT(script.source) },
	{ "class_Script__name__", AT(script.name) },
	{ "class_BytecodeArray__data__", AT(bytecode.start) },
	{ "class_Code__instruction_start__", AT(code.header_size) },
	{ "class_InstructionStream__instruction_start__", AT(code.header_size) },
	{ "class_Code__instruction_size__", AT(code.size) },
	{ "DeoptimizationDataLiteralArrayIndex", AT(deopt.literals) },
	{ "DeoptimizationDataOptimizationIdIndex", AT(deopt.id) },
	{ "DeoptimizationDataSharedFunctionInfoIndex", AT(deopt.shared) },
	{ "DeoptimizationDataWrappedSharedFunctionInfoIndex", AT(deopt.shared) },
	{ "DeoptimizationDataInliningPositionsIndex", AT(deopt.inlinings) },
};

static const char *const collector_entries[V8_COLLECTOR_ENTRIES] = {
	"4Heap14CollectGarbageE",
	"18IncrementalMarking4StepE",
};

// What the symbols have told so far.
struct survey {
	const struct image *image;
	int32_t major, minor, values[LENGTH(constants)];
	struct v8_internals internals;
};

static int32_t value_of(const struct image *image, const Elf64_Sym *symbol)
{
	size_t available;
	int32_t value = 0;
	const uint8_t *bytes = image_bytes(image, symbol->st_value, &available);
	if (bytes && available >= sizeof(value))
		memcpy(&value, bytes, sizeof(value));
	return value;
}

static void note_constant(struct survey *survey, const char *name, const Elf64_Sym *symbol)
{
	// The greatest, because TaggedSizeLog2 starts as TaggedSize does.
	for (size_t i = 0; i < LENGTH(constants); i++)
		if (text_starts_with(name, constants[i].name))
			survey->values[i] = MAX(survey->values[i] ?: INT32_MIN,
						value_of(survey->image, symbol));
}

static void note_internal(struct survey *survey, const char *name, const Elf64_Sym *symbol)
{
	struct v8_internals *found = &survey->internals;
	if (strcmp(name, "7Version6major_E") == 0)
		survey->major = value_of(survey->image, symbol);
	if (strcmp(name, "7Version6minor_E") == 0)
		survey->minor = value_of(survey->image, symbol);
	if (strcmp(name, "11interpreter9Bytecodes14kBytecodeSizesE") == 0) {
		size_t available;
		found->bytecode_sizes = image_bytes(survey->image, symbol->st_value, &available);
		if (found->bytecode_sizes)
			found->bytecode_count = MIN(symbol->st_size, available) / V8_OPERAND_SCALES;
	}
	// A dot marks a part that the compiler has split off.
	for (size_t i = 0; i < LENGTH(collector_entries); i++)
		if (text_starts_with(name, collector_entries[i]) && !strchr(name, '.'))
			found->collector[i] = symbol->st_value;
}

static void note_symbol(struct survey *survey, const char *name, const Elf64_Sym *symbol)
{
	if (symbol->st_shndx == SHN_UNDEF)
		return;
	if (text_starts_with(name, PUBLISHED))
		note_constant(survey, name + strlen(PUBLISHED), symbol);
	else if (text_starts_with(name, INTERNAL))
		note_internal(survey, name + strlen(INTERNAL), symbol);
}

// Since Node.js 24, V8's own symbols are not exported.
static void survey_local_symbols(struct survey *survey)
{
	Elf_Data *symbols = image_section(survey->image, ".symtab", NULL);
	const Elf_Data *names = image_section(survey->image, ".strtab", NULL);
	if (!symbols || !names || !names->d_buf || !names->d_size ||
	    ((const char *)names->d_buf)[names->d_size - 1])
		return;
	Elf64_Sym symbol;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
		if (symbol.st_name < names->d_size)
			note_symbol(survey, (const char *)names->d_buf + symbol.st_name, &symbol);
}

static const struct version *find_version(const char *number)
{
	for (size_t i = 0; i < LENGTH(versions); i++)
		if (strcmp(versions[i].number, number) == 0)
			return &versions[i];
	return NULL;
}

static int32_t *member_of(struct v8_layout *layout, const struct constant *constant)
{
	return (int32_t *)((char *)layout + constant->member);
}

bool v8_publishes_layout(const struct image *image)
{
	return image_export(image, PUBLISHED "HeapObjectTag") != 0;
}

struct error *v8_layout_read(const struct image *image, struct v8_layout *out)
{
	struct survey survey = { image };
	Elf64_Sym symbol;
	const char *name;
	for (int i = 0; (name = image_symbol(image, i, &symbol)); i++)
		note_symbol(&survey, name, &symbol);
	AUTO_FREE char *number = xasprintf("%d.%d", survey.major, survey.minor);
	const struct version *version = find_version(number);
	if (!version)
		return error_new("V8 %s is not a version that perfguard can read", number);
	if (!survey.internals.bytecode_sizes)
		survey_local_symbols(&survey);

	struct v8_layout layout = version->layout;
	layout.internals = survey.internals;
	for (size_t i = 0; i < LENGTH(constants); i++)
		if (survey.values[i])
			*member_of(&layout, &constants[i]) = survey.values[i];
	for (size_t i = 0; i < LENGTH(constants); i++)
		if (!*member_of(&layout, &constants[i]) && !constants[i].is_optional)
			return error_new("this build of V8 does not publish " PUBLISHED "%s",
					 constants[i].name);
	if (layout.word_size != sizeof(uint64_t))
		return error_new("perfguard cannot read a V8 that compresses its pointers");
	*out = layout;
	return NULL;
}
