// Reads PHP's stacks: decides where among the native frames the script's belong.
#include "binary/runtime/php/calls.h"

#include "base/text.h"

struct php {
	struct php_engine engine;
	uint64_t vm, run_script, run_callback, run_generator, collect_cycles; // Native functions.
	uint64_t handler; // Some op's, within the VM's function; or 0 if each is a function.
	// The native frames outside the script's, as they were last seen; the innermost first.
	VEC(struct stack_frame) callers[PHP_BASE_COUNT];
	// What was seen of the stack that was unwound last.
	bool has_met_vm;
	uint64_t opline;
};

static bool recognises(const struct image *image)
{
	return image_export(image, "zend_execute") && image_export(image, "module_registry");
}

static bool is_in_vm(const struct runtime *runtime, uint64_t pc)
{
	const struct php *php = runtime->state;
	const struct function *function =
		functions_find(&runtime->module->functions, pc - runtime->bias);
	return function && function->start + runtime->bias == php->vm;
}

static struct error *open_runtime(struct runtime *runtime)
{
	struct php *php = runtime->state = xcalloc(1, sizeof(*php));
	struct error *err = php_engine_find(runtime, &php->engine);
	if (err)
		return err;
	php->vm = runtime_export(runtime, "execute_ex");
	php->run_script = runtime_export(runtime, "zend_execute");
	php->run_callback = runtime_export(runtime, "zend_call_function");
	php->run_generator = runtime_export(runtime, "zend_generator_resume");
	php->collect_cycles = runtime_export(runtime, "zend_gc_collect_cycles");
	uint64_t op = php->engine.globals + php->engine.layout->exception_op;
	uint64_t handler = peek_u64(runtime->memory, op + PHP_OP_HANDLER);
	php->handler = is_in_vm(runtime, handler) ? handler : 0;
	return NULL;
}

static void close_runtime(struct runtime *runtime)
{
	struct php *php = runtime->state;
	for (size_t i = 0; i < LENGTH(php->callers); i++)
		vec_free(&php->callers[i]);
	free(php);
}

// OPcache puts its JIT's code in shared memory, which has these names. PCRE's is private.
static bool is_compiled_script(struct space *space, uint64_t pc)
{
	struct place place;
	return space_find(space, pc, &place) && (strcmp(place.file->path, "/dev/zero") == 0 ||
						 strcmp(place.file->path, "/anon_hugepage") == 0);
}

// This takes no step itself. The VM jumps to compiled code, which runs in the VM's own native
// frame, and so is unwound by the rules of any op's handler. Only the VM keeps its register up to
// date.
static enum step_result step(struct runtime *runtime, const struct runtime_thread *thread,
			     struct unwind_step *step)
{
	struct php *php = runtime->state;
	struct arch_registers *registers = step->registers;
	uint64_t pc = registers->values[ARCH_REG_PC];
	if (!step->out->count) {
		php->has_met_vm = false;
		php->opline = 0;
	}
	if (php->handler && is_compiled_script(thread->space, pc)) {
		php->has_met_vm = true;
		arch_set_register(registers, ARCH_REG_PC, php->handler + step->is_return);
	} else if (!php->has_met_vm && is_in_vm(runtime, pc)) {
		php->has_met_vm = true;
		if (arch_has_register(registers, ARCH_REG_PHP_OPLINE))
			php->opline = registers->values[ARCH_REG_PHP_OPLINE];
	}
	return STEP_DECLINED;
}

// The native frames that run the script. The VM's callers count too, as a stripped build does not
// say which code is the VM's cold part.
struct landmarks {
	int innermost, outermost;
	int collector; // Only inside all of those.
};

static struct landmarks find_landmarks(const struct runtime *runtime, const struct stack *native)
{
	const struct php *php = runtime->state;
	struct landmarks found = { NO_NATIVE_FRAME, NO_NATIVE_FRAME, NO_NATIVE_FRAME };
	for (int i = (int)native->count; i--;) {
		const struct stack_frame *frame = &native->frames[i];
		if (runtime_is_frame_of(runtime, frame, php->collect_cycles)) {
			found.collector = i;
		} else if (runtime_is_frame_of(runtime, frame, php->vm) ||
			   runtime_is_frame_of(runtime, frame, php->run_script) ||
			   runtime_is_frame_of(runtime, frame, php->run_callback) ||
			   runtime_is_frame_of(runtime, frame, php->run_generator)) {
			found.outermost = MAX(found.outermost, i);
			found.innermost = i;
			found.collector = NO_NATIVE_FRAME;
		}
	}
	return found;
}

// A sample may not reach the script's native callers: it may be cut short, or be of a fiber, which
// has a stack of its own.
static void remember_callers(const struct runtime *runtime, const struct stack *native,
			     int outermost, enum php_base base)
{
	struct php *php = runtime->state;
	if (!native->is_whole ||
	    !runtime_is_frame_of(runtime, &native->frames[outermost],
				 base == PHP_BASE_SCRIPT ? php->run_script : php->run_callback))
		return;
	php->callers[base].count = 0;
	for (size_t i = outermost; i < native->count; i++)
		vec_push(&php->callers[base], native->frames[i]);
}

static void add_collector(const struct runtime *runtime, int native, script_frames *script)
{
	vec_extend(script, 1);
	memmove(script->items + 1, script->items, (script->count - 1) * sizeof(*script->items));
	script->items[0] = (struct script_frame){
		runtime_frame(runtime, ORIGIN_RUNTIME, BUILTIN_PATH, COLLECTOR_NAME, 0),
		native,
		.replaces_callers = true,
	};
}

// One script stack must always give one path. So only the sample's leaf is kept: the native frames
// between the script's are older than they, and depend on what has been compiled.
static bool read_frames(struct runtime *runtime, const struct runtime_thread *thread,
			const struct stack *native, script_frames *out)
{
	const struct php *php = runtime->state;
	struct landmarks found = find_landmarks(runtime, native);
	// The engine has one chain for the whole process, and does not say which thread's it is.
	if (found.outermost == NO_NATIVE_FRAME && (native->is_whole || thread->tid != runtime->pid))
		return true;
	enum php_base base;
	struct php_sample sample = { php->opline, found.innermost > 0 };
	if (!php_calls_read(runtime, &php->engine, sample, out, &base))
		return false;
	if (!out->count)
		return true;
	remember_callers(runtime, native, found.outermost, base);
	VEC_EACH(caller, &php->callers[base])
		vec_push(out, { *caller, NO_NATIVE_FRAME });
	vec_last(out)->native = found.innermost;
	vec_last(out)->replaces_callers = true;
	if (found.collector != NO_NATIVE_FRAME)
		add_collector(runtime, found.collector, out);
	return true;
}

const struct runtime_reader php_reader = {
	"PHP", recognises, open_runtime, close_runtime, step, read_frames,
};
