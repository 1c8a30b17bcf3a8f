// The text goes to strangers, so it names no host, peer, folder or data file unless asked to.
#include "base/text.h"
#include "report/input/pipeline.h"
#include "report/text/text.h"
#include "report/words.h"

#include <inttypes.h>

struct found {
	struct incident *incident;
	struct run_origin origin;
	int64_t waits_for;
	uint32_t second_host_number;
};

static void keep_first(struct report *report, struct incident **incident)
{
	struct found *found = report->state;
	if (found->incident)
		found->second_host_number = report->origin.host_number;
	else
		*found = (struct found){ take(incident), report->origin, report->waits_for };
}

static const char *shown_path(const char *path, bool is_unredacted)
{
	return is_unredacted ? path : text_base_name(path);
}

static void print_heading(struct report *report, const struct found *found, bool is_unredacted)
{
	FILE *out = report->out;
	const struct incident *it = found->incident;
	AUTO_FREE char *overrun = words_overrun(it), *cause = words_cause(it);
	fprintf(out, "%s%s, %s%s\n\n", BOLD(report), overrun, cause, PLAIN(report));
	fprintf(out, "   program: %s, build ID %s\n",
		shown_path(found->origin.program ?: "unknown", is_unredacted),
		found->origin.program_id ?: "unknown");
	if (is_unredacted && found->origin.host)
		fprintf(out, "   host:    %s\n", found->origin.host);
	if (is_unredacted && it->peer)
		fprintf(out, "   peer:    %s\n", it->peer);
	fprintf(out, "   unit:    incident %" PRId64 " at %s, in process %d, thread %d", it->id,
		text_time(it->time_ns).text, it->pid, it->tid);
	if (it->thread)
		fprintf(out, " (%s)", it->thread);
	fputc('\n', out);
	if (found->waits_for)
		fprintf(out, "            it waited for incident %" PRId64 "\n", found->waits_for);
}

static void print_sampling(FILE *out, const struct incident *it)
{
	uint64_t samples = 0;
	VEC_EACH(frame, &it->tree.frames)
		samples += frame->samples;
	if (it->kernel_stack)
		fprintf(out, "   kernel:  %s\n", it->kernel_stack);
	if (samples && it->first_stack_ns >= 0)
		fprintf(out, "   samples: %s, the first %s after the limit\n", COUNT(samples),
			DURATION((double)it->first_stack_ns));
}

static void print_modules(FILE *out, const struct call_tree *tree, bool is_unredacted)
{
	if (tree->modules.count)
		fputs("   build IDs, to go with the link-time addresses in brackets:\n", out);
	VEC_EACH(module, &tree->modules)
		fprintf(out, "            %s  %s\n",
			module->id.length ? module_id_text(&module->id).text : "none",
			shown_path(module->path, is_unredacted));
}

static void print_incident(struct report *report, const struct found *found, bool is_unredacted)
{
	struct incident *it = found->incident;
	if (!is_unredacted) {
		free(take(&it->request.line));
		free(take(&it->holder.request.line));
	}
	print_heading(report, found, is_unredacted);
	detail_print_evidence(report, it, is_unredacted ? DETAIL_WHOLE : DETAIL_REDACTED);
	print_sampling(report->out, it);
	print_modules(report->out, &it->tree, is_unredacted);
	fprintf(report->out, "\nFrom perfguard " PERFGUARD_VERSION ".%s\n",
		is_unredacted
			? ""
			: " Hosts, peers, paths and all of a request but its verb are left out; --unredacted adds them.");
}

struct error *bug_report_write(const struct report_options *options, struct report *report)
{
	struct found found = { 0 };
	int64_t id = options->filter.id;
	report->state = &found;
	uint64_t count =
		pipeline_run(report, &options->filter, &(struct format){ .add = keep_first });
	report->state = NULL;
	if (count == 1)
		print_incident(report, &found, options->is_unredacted);
	incident_free(found.incident);
	if (count == 1)
		return NULL;
	if (count) {
		AUTO_FREE char *one = hosts_cite(&report->hosts, found.origin.host_number, id),
			       *other = hosts_cite(&report->hosts, found.second_host_number, id);
		return error_hint(
			error_new("%s stores have an incident %" PRId64, COUNT(count), id),
			"Say which, as in --incident %s or --incident %s.", one, other);
	}
	if (report->inputs->failure)
		return inputs_verdict(report->inputs);
	inventory_print(report, stderr);
	return error_hint(error_new("found no incident %" PRId64, id),
			  "Without --incident, the report gives the ids of the slowest.");
}
