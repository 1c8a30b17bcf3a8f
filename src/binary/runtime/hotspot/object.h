// Objects in the Java heap. The collector moves them at any time, and most references may be null,
// so nothing here counts as a failed read: the result is just 0, or "".
#pragma once
#include "binary/runtime/hotspot/vm.h"

struct object_format hotspot_read_object_format(struct hotspot *vm);

// The object of the OopHandle or WeakHandle at this address.
uint64_t hotspot_resolve(struct hotspot *vm, uint64_t handle);
// What a field refers to, if the object's class declares or inherits one of that name.
uint64_t hotspot_follow(struct hotspot *vm, uint64_t object, const char *field);
// The path of the jar or folder that a class was loaded from. It lasts as peek_text's results do.
const char *hotspot_code_source(struct hotspot *vm, uint64_t klass);
