// The file that keeps an audit, one for each machine and each setting of the simulated PMU.
#pragma once
#include "pmu/machine.h"
#include "pmu/trust.h"

enum { TRUST_FILE_VERSION = 1 };

// `machine` is from machine_identify. *out is NULL if the audit is sound but belongs to another.
MUST_CHECK struct error *trust_file_parse(const char *text, size_t size, const json_t *machine,
					  struct trust **out);
char *trust_file_format(const struct trust *trust, const json_t *machine);
// The saved audit of this CPU model, microcode and kernel, or NULL. `simulation` is as in a
// meter_request, and only an audit with the same settings will do. It is cheap, and cannot fail: a
// damaged file gets a notice.
struct trust *trust_load(const struct simulation *simulation);
// Where trust_load will find it. *path is the caller's.
MUST_CHECK struct error *trust_file_write(const struct trust *trust,
					  const struct simulation *simulation, char **path);
