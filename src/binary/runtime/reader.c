#include "binary/runtime/reader.h"

uint64_t runtime_export(const struct runtime *runtime, const char *name)
{
	uint64_t address = image_export(runtime->module->image, name);
	return address ? address + runtime->bias : 0;
}

struct stack_frame runtime_frame(const struct runtime *runtime, enum code_origin origin,
				 const char *path, const char *name, int line)
{
	name = file_cache_name(runtime->files, name);
	return (struct stack_frame){ file_cache_source(runtime->files, path, origin),
				     script_function_key(name), MAX(line, 0), .name = name };
}

int runtime_native_at(const struct stack *native, uint64_t address)
{
	for (size_t i = 0; i + 1 < native->count; i++)
		if (native->frames[i].sp <= address && address < native->frames[i + 1].sp)
			return (int)i;
	return NO_NATIVE_FRAME;
}

bool runtime_is_frame_of(const struct runtime *runtime, const struct stack_frame *frame,
			 uint64_t function)
{
	return frame->file == runtime->module && frame->function + runtime->bias == function;
}
