// Ruby's objects. One that is not of the type asked for counts as a failed read.
#pragma once
#include "binary/runtime/ruby/vm.h"

enum ruby_type {
	TYPE_CLASS = 0x02,
	TYPE_MODULE = 0x03,
	TYPE_STRING = 0x05,
	TYPE_ARRAY = 0x07,
	TYPE_DATA = 0x0c,
	TYPE_INCLUDED_CLASS = 0x1c,
	// The VM's own objects, or "imemos", have a second type in their flags.
	TYPE_INTERNAL = 0x1a,
	TYPE_SPECIAL_VARIABLES = 0x2000 | TYPE_INTERNAL,
	TYPE_METHOD_ENTRY = 0x6000 | TYPE_INTERNAL,
	TYPE_ISEQ = 0x7000 | TYPE_INTERNAL,
};

bool ruby_is(const struct ruby *ruby, uint64_t value, enum ruby_type type);
const char *ruby_string(const struct ruby *ruby, uint64_t string);
uint64_t ruby_element(const struct ruby *ruby, uint64_t array, uint64_t index);
const char *ruby_id_name(const struct ruby *ruby, uint64_t id);
// "Shop#" for a class, "Shop." for its singleton class, and "" for one that has no lasting name.
const char *ruby_class_prefix(const struct ruby *ruby, uint64_t class);
