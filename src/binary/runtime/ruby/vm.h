// What is known of one process's CRuby. Ruby publishes no layout, so these are offsets in bytes,
// taken from its vm_core.h, ractor_core.h, method.h and internal/class.h.
#pragma once
#include "binary/runtime/reader.h"

// Those that all the versions share.
enum {
	LIST_PREVIOUS = 8, // The next comes first.
	VM_RACTORS = 8,
	VM_MAIN_RACTOR = 32,
	VM_MAIN_THREAD = 40,
	THREAD_RACTOR = 24,
	THREAD_VM = 32,
	CONTEXT_THREAD = 48, // An execution context is what a fiber runs in.
	FRAME_ISEQ = 16,
};

// Where a class keeps its name, and a singleton class its object. At first, they were hidden
// instance variables.
enum class_names { CLASS_NAMES_IN_TABLE, CLASS_NAMES_BY_SHAPE, CLASS_NAMES_IN_FIELDS };

struct ruby_layout {
	const char *version;	  // How it begins.
	bool has_length_in_flags; // For a string that is embedded in its object.
	// If thread_native is 0, the thread has no such part, and holds the tid itself.
	uint16_t thread_context, thread_native, native_tid, thread_queue_node, thread_awaited_mutex;
	uint16_t gvl_owner, gvl_size;
	bool has_thread_in_mutex; // If not, a mutex records only a fiber.
	uint16_t data_type;	  // In an object that wraps a C structure.
	uint16_t frame_size, body_lines, body_local_iseq;
	enum class_names class_names;
	uint16_t class_path, class_attached;
	uint32_t singleton_flag;
};

enum { CACHED_THREADS = 256, CACHED_FRAMES = 2048 };

struct ruby {
	const struct ruby_layout *layout;
	struct runtime *runtime;
	struct peeker *memory;
	uint64_t vm;
	uint64_t ids;			      // The array that names each ID.
	uint64_t ractor_node, ractor_threads; // Offsets, which change between patch releases.
	uint64_t collector_flags;	      // An address, or 0.
	uint64_t interpreter;		      // The address of vm_exec_core, once it is known.
	pid_t forked_tid;		      // The main thread's, if Ruby's record of it is stale.
	uint64_t threads[CACHED_THREADS];     // By tid.
	struct cached_frame {
		uint64_t key;
		struct stack_frame frame;
	} frames[CACHED_FRAMES];
};
