// Writes the two kinds of field that pprof's messages need.
#pragma once
#include "base/vec.h"

void protobuf_put_varint(byte_vec *packed, uint64_t value); // One of a packed list.
void protobuf_put_number(byte_vec *message, unsigned field, uint64_t value);
void protobuf_put_text(byte_vec *message, unsigned field, const char *text);
// A message or a packed list, which is left empty.
void protobuf_put_nested(byte_vec *message, unsigned field, byte_vec *nested);
