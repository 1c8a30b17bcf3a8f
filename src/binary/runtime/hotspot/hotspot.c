// The reader of HotSpot, the JVM of OpenJDK. Java's frames lie on the thread's own stack.
#include "binary/runtime/hotspot/code.h"
#include "binary/runtime/hotspot/object.h"
#include "binary/runtime/hotspot/step.h"
#include "binary/runtime/hotspot/wait.h"

#include <errno.h>

static bool recognises(const struct image *image)
{
	return image_export(image, "gHotSpotVMStructs");
}

static struct error *open_runtime(struct runtime *runtime)
{
	struct hotspot *vm = runtime->state = xcalloc(1, sizeof(*vm));
	vm->runtime = runtime;
	vm->memory = runtime->memory;
	struct error *err = hotspot_read_layout(runtime, &vm->layout);
	if (err)
		return err;
	vm->call_stub_return = peek_u64(vm->memory, vm->layout.statics.call_stub_return);
	vm->objects = hotspot_read_object_format(vm);
	return hotspot_read_code_heaps(vm) ? NULL : error_os(EAGAIN, "HotSpot has no code cache");
}

static void close_runtime(struct runtime *runtime)
{
	struct hotspot *vm = runtime->state;
	map_free(&vm->field_offsets);
	map_free(&vm->place_starts);
	vec_free(&vm->place_frames);
	free(vm);
}

const struct runtime_reader hotspot_reader = {
	.name = "HotSpot",
	.recognises = recognises,
	.open = open_runtime,
	.close = close_runtime,
	.step = hotspot_step,
	.find_wait = hotspot_find_wait,
};
