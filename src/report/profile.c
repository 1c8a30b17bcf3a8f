#include "report/profile.h"

#include "base/text.h"
#include "report/brief.h"

#include <math.h>

#include <inttypes.h>

static void print_function(const char *before, const char *name, FILE *out)
{
	AUTO_FREE char *brief = brief_name(name);
	fprintf(out, "%s%s", before, brief);
}

const char *profile_threshold_reason(const struct profile_type *type)
{
	if (type->is_muted)
		return "muted";
	if (type->learned_threshold_ns && type->learned_threshold_ns != type->timing.threshold_ns)
		return "set by hand";
	return basis_name(type->timing.basis);
}

static void print_start(const struct profile_loop *loop, FILE *out)
{
	enum { MOST_CALLEES = 3 };
	VEC_EACH(marker, &loop->markers) {
		print_function("  marker: ", marker->caller, out);
		fputs(" calls ", out);
		for (size_t i = 0; i < MIN(marker->callees.count, MOST_CALLEES); i++)
			print_function(i ? ", " : "", marker->callees.items[i].name, out);
		if (marker->callees.count > MOST_CALLEES)
			fprintf(out, " and %zu more", marker->callees.count - MOST_CALLEES);
		fputc('\n', out);
	}
	if (loop->rule.follows_requests)
		fputs("  idle:   in any wait that holds up no request\n", out);
	uint64_t listed = 0;
	VEC_EACH(wait, &loop->waits) {
		if (!wait->frame_count)
			fprintf(out, "  idle:   waiting for descriptor %d\n", wait->fd);
		else if (!(listed & call_bit(wait->call)))
			fprintf(out, "  idle:   in %s\n", call_name(wait->call));
		listed |= wait->frame_count ? call_bit(wait->call) : 0;
	}
}

static void print_types(const struct profile *profile, uint32_t loop, FILE *out)
{
	enum { WIDEST_NAME = 44 };
	int width = 9;
	VEC_EACH(type, &profile->types)
		if (type->loop == loop)
			width = MAX(width, (int)MIN(strlen(type->name), WIDEST_NAME));
	fprintf(out, "\n  %-*s %10s %8s %8s %8s %9s\n", width, "type", "samples", "median", "p99",
		"slowest", "threshold");
	VEC_EACH(type, &profile->types) {
		const struct timing *timing = &type->timing;
		if (type->loop != loop)
			continue;
		// A type's name is what options take, so a long one gets a line to itself.
		bool is_long = strlen(type->name) > WIDEST_NAME;
		if (is_long)
			fprintf(out, "  %s\n", type->name);
		fprintf(out, "  %-*s %10s %8s %8s %8s %9s  %s\n", width, is_long ? "" : type->name,
			COUNT(timing->samples), DURATION((double)timing->median_ns),
			DURATION((double)timing->p99_ns), DURATION((double)timing->max_ns),
			DURATION((double)timing->threshold_ns), profile_threshold_reason(type));
	}
	fprintf(out, "  %-*s %10s %8s %8s %8s %9s  %s\n", width, "(untyped)",
		COUNT(profile->loops.items[loop].untyped_count), "", "", "",
		DURATION((double)profile_untyped_threshold_ns(profile, loop)),
		profile->loops.items[loop].untyped_threshold_ns ? "fixed" : "median of the others");
}

static void print_kinds(const struct profile *profile, FILE *out)
{
	int64_t lowest_ns = profile_unit_threshold_ns(profile, NULL);
	size_t quick = 0;
	fprintf(out, "\n  %-16s %8s %9s\n", "kind", "median", "threshold");
	VEC_EACH(kind, &profile->unit_kinds) {
		if (profile_unit_threshold_ns(profile, kind) == lowest_ns)
			quick++;
		else
			fprintf(out, "  %016" PRIx64 " %8s %9s%s\n", kind->hash,
				DURATION((double)kind->median_ns),
				kind->threshold_ns ? DURATION((double)kind->threshold_ns) : "none",
				kind->hash == KIND_UNREAD ? "  no request, or none that can be read"
							  : "");
	}
	fprintf(out, "  %-16s %8s %9s  %zu that are quick, and any that is new\n", "(others)", "",
		DURATION((double)lowest_ns), quick);
}

static void print_guards(const struct profile *profile, FILE *out)
{
	fprintf(out, "\nGuards: %zu", profile->guards.count);
	const struct held_out *test = &profile->held_out;
	if (test->units) // Rounded down, so that 100% means all.
		fprintf(out, ", which elected the right type for %.1f%% of %s held-out units",
			floor(1000.0 * (double)test->right / (double)test->units) / 10,
			COUNT(test->units));
	if (test->untyped)
		fprintf(out, "; %s fit no type", COUNT(test->untyped));
	fputc('\n', out);
	for (unsigned guard = 0; guard < profile->guards.count; guard++) {
		const char *before = " votes for ";
		print_function("  ", profile->guards.items[guard].name, out);
		VEC_EACH(type, &profile->types) {
			if (votes_have(&type->ballot.voters, guard)) {
				fprintf(out, "%s%s", before, type->name);
				before = ", ";
			}
		}
		fputc('\n', out);
	}
}

static void print_refusals(const struct profile *profile, FILE *out)
{
	uint64_t counts[REFUSAL_COUNT] = { 0 }, total = 0;
	VEC_EACH(module, &profile->modules) {
		total += module->function_count;
		for (enum refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
			counts[refusal] += module->refusals[refusal];
	}
	fprintf(out, "\nSites: %s safe and %s refused, in the modules that units ran\n",
		COUNT(counts[SITE_OK]), COUNT(total - counts[SITE_OK]));
	for (enum refusal refusal = SITE_OK + 1; refusal < REFUSAL_COUNT; refusal++)
		if (counts[refusal])
			fprintf(out, "  %7s %-12s %s\n", COUNT(counts[refusal]),
				refusal_name(refusal), refusal_meaning(refusal));
	if (total > counts[SITE_OK])
		fputs("  A refused site cannot be a guard. Its function still shows in stacks.\n",
		      out);
}

void profile_print(const struct profile *profile, FILE *out)
{
	AUTO_FREE char *path = text_printable(profile->modules.items[0].path);
	fprintf(out, "Profile of %s, build %s\n", path,
		module_id_text(&profile->modules.items[0].id).text);
	for (uint32_t i = 0; i < profile->loops.count; i++) {
		const struct profile_loop *loop = &profile->loops.items[i];
		fprintf(out, "\nLoop %u", i + 1);
		if (loop->homes.count)
			print_function(", in ", loop->homes.items[0].name, out);
		if (loop->rule.by_hand)
			fputs(" (named by hand)", out);
		else if (loop->rule.follows_requests)
			fputs(" (an interpreter's)", out);
		else if (loop->rule.one_shot)
			fputs(" (one unit to a thread or process)", out);
		fputc('\n', out);
		print_start(loop, out);
		if (loop->rule.follows_requests)
			print_kinds(profile, out);
		else
			print_types(profile, i, out);
	}
	if (profile->left_out)
		fprintf(out,
			"\nThere was no room for %s loops, markers or waits; --why lists them.\n",
			COUNT(profile->left_out));
	print_guards(profile, out);
	print_refusals(profile, out);
}

static void print_candidate(const struct profile_candidate *candidate, FILE *out)
{
	AUTO_FREE char *call = brief_name(candidate->call);
	const char *plural = text_plural(candidate->calls);
	if (strcmp(candidate->role, "loop") == 0)
		fprintf(out, "\nLoop in %s of %s, %s turn%s: %s%s\n", call, candidate->at,
			COUNT(candidate->calls), plural,
			candidate->lost ? "not guarded, because " : "guarded",
			candidate->lost ?: "");
	else
		fprintf(out, "    %-6s %s (%s call%s, at %s)%s%s\n",
			candidate->lost ? "lost" : "chosen", call, COUNT(candidate->calls), plural,
			candidate->at, candidate->lost ? "\n           " : "",
			candidate->lost ?: "");
}

void profile_print_why(const struct profile *profile, FILE *out)
{
	fputs(profile->candidates.count
		      ? "What learning weighed, with the heaviest of the sites that lost. Callers follow the <.\n"
		      : "This profile does not say how its markers were chosen: it was learned with --unit, by an\n"
			"older perfguard, or from another build. Learn it again to see.\n",
	      out);
	VEC_EACH(candidate, &profile->candidates) {
		if (strcmp(candidate->role, "loop") != 0 &&
		    (candidate == profile->candidates.items ||
		     strcmp(candidate->role, candidate[-1].role) != 0))
			fprintf(out, "  As its %s\n", candidate->role);
		print_candidate(candidate, out);
	}
}
