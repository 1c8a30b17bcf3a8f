// Where the Zend engine keeps things. It publishes none of this, but keeps it fixed for as long as
// its API number is, since extensions are compiled against it.
#pragma once
#include "binary/runtime/reader.h"

// Offsets and sizes that are the same in every version that we read.
enum {
	PHP_CALL_OPLINE = 0, // zend_execute_data
	PHP_CALL_RESULT = 16,
	PHP_CALL_FUNCTION = 24,
	PHP_CALL_THIS = 32,
	PHP_CALL_INFO = 40,
	PHP_CALL_PREVIOUS = 48,
	PHP_CALL_SIZE = 80,    // Its variables and temporaries follow.
	PHP_VALUE_SIZE = 16,   // zval
	PHP_FUNCTION_TYPE = 0, // zend_function
	PHP_FUNCTION_FLAGS = 4,
	PHP_FUNCTION_NAME = 8,
	PHP_FUNCTION_SCOPE = 16,
	PHP_OP_HANDLER = 0, // zend_op
	PHP_OP_RESULT = 16,
	PHP_OP_EXTENDED_VALUE = 20,
	PHP_OP_LINE = 24,
	PHP_OP_CODE = 28,
	PHP_OP_SIZE = 32,
	PHP_STRING_TYPE = 4, // zend_string
	PHP_STRING_LENGTH = 16,
	PHP_STRING_TEXT = 24,
	PHP_CLASS_NAME = 8,	 // zend_class_entry
	PHP_GENERATOR_CALL = 56, // zend_generator
	PHP_GENERATOR_DELEGATE = 152,
};

struct php_layout {
	const char *build_id;
	uint16_t current_call, op_before_exception, exception_op; // zend_executor_globals
	uint16_t temporary_count, variable_count, op_count, ops, path, first_line; // zend_op_array
	uint16_t generator_flags;
};

struct php_engine {
	const struct php_layout *layout;
	uint64_t globals;
	uint64_t frameless_functions; // The address of zend_flf_functions, or 0 before PHP 8.4.
};

MUST_CHECK struct error *php_engine_find(const struct runtime *runtime, struct php_engine *out);
