// What the reader of one language's runtime implements, and what it is given. A reader looks only
// from outside. It drops what it cannot make sense of, and never guesses a name.
#pragma once
#include "binary/runtime/peek.h"
#include "binary/runtime/thread.h"
#include "binary/unwind/unwind.h"

// The runtime of one process.
struct runtime {
	const struct runtime_reader *reader;
	pid_t pid;
	struct mapped_file *module; // The one that the reader recognised.
	uint64_t bias;
	struct file_cache *files;
	struct peeker *memory; // It has been begun, whenever the reader is called.
	void *state;	       // The reader's own.
};

struct runtime_thread {
	pid_t tid;
	pid_t own_tid; // As the process knows it, which differs in a container.
	uint64_t sp;
	enum thread_since since;
	struct space *space;
};

#define NO_NATIVE_FRAME (-1)

struct script_frame {
	struct stack_frame frame; // From runtime_frame.
	// The index of the native frame that interprets it, and that it will replace. With
	// NO_NATIVE_FRAME, it goes just inside the script frame that called it.
	int native;
	// The native frames outside that one go too, as far as a script frame that has been placed.
	bool replaces_callers;
};

typedef VEC(struct script_frame) script_frames;

// Only the first three members are needed.
struct runtime_reader {
	const char *name;
	bool (*recognises)(const struct image *image); // It is asked once of each file.
	// It must be quick, as a server may have hundreds of workers. The error names the version
	// if that is the trouble, and has the code EAGAIN while the runtime is still starting.
	struct error *(*open)(struct runtime *runtime);
	void (*close)(struct runtime *runtime); // If NULL, the state is given to free.

	// For a runtime whose frames lie on the thread's stack. It is offered each frame before the
	// native rules are. It must read that stack only through the step, as it may be a copy.
	// A frame of a chain has only a pc: the reader pushes what that tells, and is then lost.
	enum step_result (*step)(struct runtime *runtime, const struct runtime_thread *thread,
				 struct unwind_step *step);
	// For one that keeps them elsewhere: the frames as they are now, the innermost first. There
	// are none if the thread runs no script. False if the read was torn.
	bool (*read_frames)(struct runtime *runtime, const struct runtime_thread *thread,
			    const struct stack *native, script_frames *out);
	// For a thread that is blocked on a futex: whether it waits for the runtime itself, or for
	// one of its locks.
	bool (*find_wait)(struct runtime *runtime, const struct runtime_thread *thread,
			  uint64_t futex, const struct stack *stack, struct runtime_wait *out);
};

extern const struct runtime_reader cpython_reader, hotspot_reader, php_reader, ruby_reader,
	v8_reader, perf_map_reader;

// The address in the process of a function or variable that the module exports, or 0.
uint64_t runtime_export(const struct runtime *runtime, const char *name);

// The path of frames that have no source file: the runtime's own functions, and its work.
#define BUILTIN_PATH "[builtin]"

// The texts are copied. A line that is not known is 0.
struct stack_frame runtime_frame(const struct runtime *runtime, enum code_origin origin,
				 const char *path, const char *name, int line);
// The native frame whose part of the stack holds the address, or NO_NATIVE_FRAME.
int runtime_native_at(const struct stack *native, uint64_t address);
// Whether it is a frame of the function that starts at this address, in the runtime's module.
bool runtime_is_frame_of(const struct runtime *runtime, const struct stack_frame *frame,
			 uint64_t function);
