// Turns samples into stacks of named functions, following the address space of each process.
#pragma once
#include "binary/unwind/unwind.h"
#include "pmu/sample.h"

#define KERNEL_MAPPING "[kernel.kallsyms]" // How the path of the kernel's own mapping starts.

struct resolver;
// If the samples are not live, a file here is used only where its build ID was recorded.
// debug_dir, which may be NULL, is borrowed.
struct resolver *resolver_new(bool is_live, const char *debug_dir);
void resolver_free(struct resolver *resolver); // Accepts NULL.
DEFINE_AUTO(struct resolver *, resolver_free)

// The sink to give to the source of samples. It passes on to `next` the samples, the exits and the
// counts of losses.
struct sample_sink resolver_sink(struct resolver *resolver, struct sample_sink next);

// Whether a script is being sampled. Its frames can be had only if each sample is passed on at
// once.
bool resolver_is_urgent(const struct resolver *resolver);
// For next.on_sample to call. The stack is never empty, and is valid until the next call. Its
// frames may be copied and kept for as long as the resolver.
const struct stack *resolver_unwind(struct resolver *resolver, const struct sample *sample);
// The caller's: the function's name, or NULL; and FILE!function, or FILE!0xOFFSET.
char *resolver_name(struct resolver *resolver, const struct stack_frame *frame);
char *resolver_label(struct resolver *resolver, const struct stack_frame *frame);
// In bytes, or 0 if it is not known.
uint64_t resolver_function_size(struct resolver *resolver, const struct stack_frame *frame);
