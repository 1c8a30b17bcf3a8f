// Work whose true counts are known, done by the calling thread.
#pragma once
#include "arch/kernels.h"
#include "base/error.h"

#include <sched.h>

enum job_kind {
	JOB_KERNEL,
	JOB_SLEEP,   // A turn is one sleep.
	JOB_MIGRATE, // A turn is one move to another CPU and back.
};

struct job {
	const char *name;
	enum job_kind kind;
	size_t kernel; // Its place in the table, which means the same in another process.
	uint64_t turns;
	uint64_t fresh_pages;	  // How many of a sweep's pages must fault.
	bool is_cold;		  // Its memory is in no cache.
	bool stays_on_one_page;	  // So it may make any number of turns.
	uint64_t timer_period_ns; // If not 0, a timer interrupts it this often.
};

struct job job_of(const struct kernel *kernel);
// A sweep that stores to all its pages, some of which fault.
struct job job_with_faults(uint64_t fresh_pages);
// The true count, or NAN if it does not follow from the job's code. See enum audited_quantity.
double job_truth(const struct job *job, int quantity);

// The memory and the CPU that jobs use. Children get the CPU, but not the memory.
struct job_env {
	char *memory;
	size_t page_size;
	int cpu, other_cpu; // The other is -1 if there is none.
	cpu_set_t allowed_cpus;
};

// Pins the caller to the CPU that it is on, until job_env_close.
MUST_CHECK struct error *job_env_open(struct job_env *env);
void job_env_close(struct job_env *env); // Accepts a zeroed one.
#define AUTO_JOB_ENV CLEANUP(job_env_close)

void job_prepare(const struct job *job, const struct job_env *env);
// A kernel makes one turn more than it is asked for. So a run differs from a run of no turns by
// exactly the job's truth, and what they share is the cost of measuring.
void job_run(const struct job *job, const struct job_env *env, uint64_t turns);
void job_repeat(const struct job *job, const struct job_env *env, uint64_t times);
// How many times over the job would keep a CPU busy for about this long; at least once.
uint64_t job_times_to_fill(const struct job *job, const struct job_env *env, int64_t ns);
