// The instructions of a function, or the lines of a script's, with the samples of each.
#include "arch/code.h"
#include "base/text.h"
#include "report/hot.h"
#include "report/provenance.h"
#include "report/text/text.h"

#include <inttypes.h>

// In bytes. Of a longer function, only what is near a sample is shown.
enum { LONGEST_IN_FULL = 512, NEAR = 24 };

struct listing {
	FILE *out;
	const struct known_module *module;
	struct hits self;
	VEC(struct instruction_hits) sampled; // By address.
	char *source;			      // The place in the source that was printed last.
};

static bool is_called(const struct recording *recording, uint32_t function, const char *wanted)
{
	AUTO_FREE char *label = call_tree_label(&recording->names, (int32_t)function);
	const char *name = recording->names.frames.items[function].name;
	return strcmp(label, wanted) == 0 || strcmp(name ?: strrchr(label, '!') + 1, wanted) == 0;
}

static void print_source(struct listing *listing, uint64_t address)
{
	if (!listing->module->names)
		return;
	CLEANUP(source_vec_free) source_vec lines = symtab_source(listing->module->names, address);
	if (!lines.count)
		return;
	const struct source_line *line = &lines.items[0];
	AUTO_FREE char *place =
		xasprintf("%s:%d%s%s", line->file, line->line,
			  line->function ? ", inlined from " : "", line->function ?: "");
	if (listing->source && strcmp(place, listing->source) == 0)
		return;
	fprintf(listing->out, "%22s%s\n", "", place);
	free(listing->source);
	listing->source = take(&place);
}

static void print_instruction(struct listing *listing, uint64_t address, struct hits hits,
			      const struct arch_disassembly *instruction)
{
	print_source(listing, address);
	if (hits.samples)
		fprintf(listing->out, "%7.2f%% %11s", hot_percent(hits, listing->self),
			COUNT(hits.samples));
	else
		fprintf(listing->out, "%20s", "");
	AUTO_FREE char *target = instruction->target && listing->module->names
					 ? symtab_name(listing->module->names, instruction->target)
					 : NULL;
	fprintf(listing->out, "  %8" PRIx64 "  %s%s%s\n", address, instruction->text,
		target ? "  ; " : "", target ?: "");
}

static void print_code(struct listing *listing, const uint8_t *code, uint64_t start, size_t size)
{
	const struct instruction_hits *sampled = listing->sampled.items;
	size_t next = 0, count = listing->sampled.count;
	bool is_skipping = false;
	struct arch_disassembly instruction;
	for (uint64_t at = start; at - start < size; at += instruction.length) {
		instruction = arch_disassemble(code + (at - start), size - (at - start), at);
		struct hits hits = { 0 };
		for (; next < count && sampled[next].address < at + instruction.length; next++)
			hits_add(&hits, sampled[next].self);
		bool is_shown = size <= LONGEST_IN_FULL || hits.samples ||
				(next < count && sampled[next].address - at <= NEAR) ||
				(next && at - sampled[next - 1].address <= NEAR / 2);
		if (is_shown)
			print_instruction(listing, at, hits, &instruction);
		else if (!is_skipping)
			fprintf(listing->out, "%30s\n", "...");
		is_skipping = !is_shown;
	}
}

static void print_addresses(struct listing *listing, const struct frame *frame,
			    const struct function_hits *function)
{
	size_t available;
	const uint8_t *code =
		listing->module->image && function->size
			? image_bytes(listing->module->image, frame->function, &available)
			: NULL;
	if (!code)
		fputs("Its code is not here as it was recorded, so only addresses are shown.\n",
		      listing->out);
	fprintf(listing->out, "\n%8s %11s  %8s\n", "self", "samples", "address");
	if (code)
		print_code(listing, code, frame->function, MIN(function->size, available));
	else
		VEC_EACH(sampled, &listing->sampled)
			print_instruction(listing, sampled->address, sampled->self,
					  &(struct arch_disassembly){ .text = "?" });
}

static void print_lines(const struct listing *listing)
{
	fprintf(listing->out, "\n%8s %11s  %8s\n", "self", "samples", "line");
	VEC_EACH(sampled, &listing->sampled)
		fprintf(listing->out, "%7.2f%% %11s  %8s\n",
			hot_percent(sampled->self, listing->self), COUNT(sampled->self.samples),
			sampled->address ? COUNT(sampled->address) : "?");
}

static void print_function(struct report *report, const struct recording *it, uint32_t number)
{
	const struct frame *frame = &it->names.frames.items[number];
	const struct function_hits *function = &it->functions.items[number];
	AUTO_FREE char *label = call_tree_label(&it->names, (int32_t)number);
	fprintf(report->out, "\n%s: %s sample%s of its own, %.2f%% of all\n", label,
		COUNT(function->self.samples), text_plural(function->self.samples),
		hot_percent(function->self, it->all));
	const char *warning = provenance_skid_warning(it);
	if (warning)
		fprintf(report->out, "Warning: %s.\n", warning);

	struct listing listing = {
		report->out, namer_module(&report->namer, &it->names.modules.items[frame->module]),
		function->self
	};
	VEC_EACH(instruction, &it->instructions)
		if (instruction->function == number)
			vec_push(&listing.sampled, *instruction);
	vec_sort(&listing.sampled, compare_u64);
	if (frame_is_script(frame))
		print_lines(&listing);
	else
		print_addresses(&listing, frame, function);
	vec_free(&listing.sampled);
	free(listing.source);
}

struct error *annotate_print(struct report *report, const recording_vec *recordings,
			     const char *function)
{
	const struct recording *shown = NULL;
	VEC_EACH(recording, recordings) {
		AUTO_VEC u32_vec order = hot_rank(*recording);
		VEC_EACH(number, &order) {
			if (!is_called(*recording, *number, function))
				continue;
			if (shown != *recording) {
				fputs(shown ? "\n" : "", report->out);
				hot_print_heading(report->out, *recording);
				shown = *recording;
			}
			print_function(report, *recording, *number);
		}
	}
	if (shown)
		return NULL;
	return error_hint(error_new("no sample was in a function called %s", function),
			  "Give a name as 'perfguard report' lists it, with or without its file.");
}
