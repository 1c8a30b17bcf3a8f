// The tries of each facility: see struct facility. Each runs in a child of its own.
#pragma once
#include "cli/doctor/checks.h"

struct error *try_software_events(struct checkup *checkup);
struct error *try_kernel_events(struct checkup *checkup);
struct error *try_cpu_events(struct checkup *checkup);
struct error *try_sampling(struct checkup *checkup);
struct error *try_pmu(struct checkup *checkup);
struct error *try_live_counters(struct checkup *checkup);
struct error *try_precise_sampling(struct checkup *checkup);
struct error *try_simulator(struct checkup *checkup);

struct error *try_ptrace(struct checkup *checkup);
struct error *try_attaching(struct checkup *checkup);
struct error *try_seccomp(struct checkup *checkup);
struct error *try_writing_code(struct checkup *checkup);
