// Writes the two kinds of field that pprof's messages need, and gzips them as they come.
#pragma once
#include "base/vec.h"

#include <stdio.h>

void protobuf_put_varint(byte_vec *packed, uint64_t value); // One of a packed list.
void protobuf_put_number(byte_vec *message, unsigned field, uint64_t value);
void protobuf_put_text(byte_vec *message, unsigned field, const char *text);
// A message or a packed list, which is left empty.
void protobuf_put_nested(byte_vec *message, unsigned field, byte_vec *nested);

struct protobuf_file;
struct protobuf_file *protobuf_open(FILE *out);
// Appends whole fields, and leaves `fields` empty.
void protobuf_write(struct protobuf_file *file, byte_vec *fields);
void protobuf_close(struct protobuf_file *file); // The stream stays open.
