// The calls that a PHP script has under way, from the engine's chain of zend_execute_data.
#pragma once
#include "binary/runtime/php/layout.h"

// What the native stack tells of the innermost call.
struct php_sample {
	uint64_t opline;   // From the VM's register, or 0.
	bool is_in_callee; // The VM had called some native function.
};

// What the outermost call is of.
enum php_base {
	PHP_BASE_SCRIPT,
	PHP_BASE_CALLBACK, // Such as a shutdown function.
	PHP_BASE_COUNT,
};

// Adds a frame for each, the innermost first, and places none. False if the read was torn.
bool php_calls_read(const struct runtime *runtime, const struct php_engine *engine,
		    struct php_sample sample, script_frames *out, enum php_base *base);
