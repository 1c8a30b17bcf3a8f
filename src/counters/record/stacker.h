// Samples in, named stacks out. It follows the address spaces of the sampled processes.
#pragma once
#include "binary/unwind/unwind.h"
#include "pmu/sample.h"

#define KERNEL_MAPPING "[kernel.kallsyms]" // How the path of the kernel's own mapping starts.

struct stacker;
// If the samples are not live, a file here is used only where its build ID was recorded.
// debug_dir, which may be NULL, is borrowed.
struct stacker *stacker_new(bool is_live, const char *debug_dir);
void stacker_free(struct stacker *stacker); // Accepts NULL.
DEFINE_AUTO(struct stacker *, stacker_free)

// The sink to give to the source of samples. It passes on to `next` the samples, the exits
// and the counts of losses.
struct sample_sink stacker_sink(struct stacker *stacker, struct sample_sink next);

// For next.on_sample to call. The stack is never empty, and is valid until the next call. Its
// frames may be copied and kept for as long as the stacker.
const struct stack *stacker_unwind(struct stacker *stacker, const struct sample *sample);
// The caller's: the function's name, or NULL; and FILE!function, or FILE!0xOFFSET.
char *stacker_name(struct stacker *stacker, const struct stack_frame *frame);
char *stacker_label(struct stacker *stacker, const struct stack_frame *frame);
// In bytes, or 0 if it is not known.
uint64_t stacker_function_size(struct stacker *stacker, const struct stack_frame *frame);
