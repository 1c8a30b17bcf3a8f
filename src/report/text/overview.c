// The report for people: each problem with its worst incident, the costliest first.
#include "base/text.h"
#include "report/anomalies.h"
#include "report/hot.h"
#include "report/input/problems.h"
#include "report/text/text.h"
#include "report/words.h"

#include <ctype.h>
#include <inttypes.h>

enum { DEFAULT_HOSTS_LISTED = 10, MOST_STRIPPED_LISTED = 5 };

// The report's state has a place for each row, and holds the incidents that are shown.
static struct incident **incident_of(const struct report *report, const struct incident_row *row)
{
	struct incident **incidents = report->state;
	return &incidents[row - report->problems->rows.items];
}

static void keep_incident(struct report *report, const struct incident_row *row,
			  struct incident **incident)
{
	const struct problems *problems = report->problems;
	// Stacks are large, and only those of each problem's worst are printed.
	if (row != problems->all.items[problems_rank_of(problems, &report->hosts, row)].slowest[0])
		call_tree_free(&(*incident)->tree);
	*incident_of(report, row) = take(incident);
}

static void want_slowest(const struct problem *problem)
{
	for (size_t i = 0; problem->slowest[i]; i++)
		problem->slowest[i]->is_wanted = true;
}

static uint32_t host_of(const struct report *report, const struct incident_row *row)
{
	return report->hosts.runs.items[row->run_number].host_number;
}

static void print_list(const struct report *report, const struct problem *problem, size_t first,
		       const char *indent)
{
	for (struct incident_row *const *row = problem->slowest + first; *row; row++) {
		AUTO_FREE char *overrun = words_overrun(*incident_of(report, *row));
		AUTO_FREE char *id = hosts_cite(&report->hosts, host_of(report, *row), (*row)->id);
		fprintf(report->out, "%sincident %s: %s\n", indent, id, overrun);
	}
	if (problem->count > SLOWEST_KEPT)
		fprintf(report->out, "%sand %s more\n", indent,
			COUNT(problem->count - SLOWEST_KEPT));
}

static int most_first(const void *left, const void *right)
{
	const struct map_entry *a = left, *b = right;
	return COMPARE(b->value, a->value) ?: COMPARE(a->key, b->key);
}

static void print_hosts(const struct report *report, const struct problem *problem)
{
	FILE *out = report->out;
	size_t most = report->top ?: DEFAULT_HOSTS_LISTED;
	AUTO_VEC VEC(struct map_entry) ranked = { 0 };
	MAP_EACH(entry, &problem->hosts)
		vec_push(&ranked, *entry);
	vec_sort(&ranked, most_first);
	fprintf(out, "   hosts:   %s of %s:", COUNT(ranked.count), COUNT(report->hosts.all.count));
	for (size_t i = 0; i < MIN(ranked.count, most); i++) {
		AUTO_FREE char *label = hosts_label(&report->hosts, ranked.items[i].key);
		fprintf(out, "%s %s (%s)", i ? "," : "", label, COUNT(ranked.items[i].value));
	}
	if (ranked.count > most)
		fprintf(out, " and %s more; --top shows them", COUNT(ranked.count - most));
	fputc('\n', out);
}

// Tells apart the problems that read alike, and says where builds were matched by name alone.
static void print_builds(FILE *out, const struct problem *problem, const struct incident *worst)
{
	if (cause_is_excused(worst->cause) || worst->culprit == NO_FRAME)
		return;
	const struct frame *frame = &worst->tree.frames.items[worst->culprit];
	const struct frame_module *module = &worst->tree.modules.items[frame->module];
	const char *file = text_base_name(module->path);
	if (problem->builds.count > 1)
		fprintf(out, "   builds:  %s of %s, matched by name\n",
			COUNT(problem->builds.count), file);
	else if (module->id.length)
		fprintf(out, "   build:   %s of %s, at %#" PRIx64 "\n",
			module_id_text(&module->id).text, file, frame->function);
}

static void print_problem(struct report *report, size_t rank, const struct problem *problem,
			  bool has_namesake)
{
	FILE *out = report->out;
	const struct incident *worst = *incident_of(report, problem->slowest[0]);
	const char *heading = problem->leader->heading;
	bool is_excused = cause_is_excused(problem->leader->cause);
	fprintf(out, "\n%s%zu. %c%s: %s incident%s, %s in all%s\n", BOLD(report), rank,
		toupper(heading[0]), heading + 1, COUNT(problem->count),
		text_plural(problem->count), DURATION(problem->total_ns), PLAIN(report));
	if (report->hosts.all.count > 1)
		print_hosts(report, problem);
	if (report->hosts.all.count > 1 || has_namesake || problem->builds.count > 1)
		print_builds(out, problem, worst);
	if (!is_excused)
		detail_print(report, worst, host_of(report, problem->slowest[0]));
	print_list(report, problem, !is_excused, "   ");
	VEC_EACH(waiters, &problem->waiters) {
		fprintf(out, "   waiting for it, %s:\n", waiters->leader->heading);
		print_list(report, waiters, 0, "      ");
	}
}

static void print_totals(const struct report *report, uint64_t count)
{
	const struct store_totals *totals = &report->totals;
	FILE *out = report->out;
	fprintf(out, "%s incident%s", count ? COUNT(count) : "No", text_plural(count));
	if (report->filtered_out)
		fprintf(out, " of %s", COUNT(count + report->filtered_out));
	// The count of units is written only now and then, and may still be behind.
	if (totals->units >= MAX(count + report->filtered_out, 1))
		fprintf(out, " in %s unit%s", COUNT(totals->units), text_plural(totals->units));
	if (report->hosts.all.count > 1)
		fprintf(out, ", from %s hosts", COUNT(report->hosts.all.count));
	fputs(".\n", out);
	if (totals->unstored)
		fprintf(out, "%s more overran, too fast to store.\n", COUNT(totals->unstored));
	if (totals->expired)
		fprintf(out, "%s older ones made way under the store's size cap.\n",
			COUNT(totals->expired));
}

// The file of the problem's culprit, if that has no name and debug files could give it one.
static const struct frame_module *stripped_file_of(const struct problem *problem,
						   const struct incident *worst)
{
	if (cause_is_excused(worst->cause) || problem->leader->culprit.key ||
	    worst->culprit == NO_FRAME)
		return NULL;
	const struct frame *frame = &worst->tree.frames.items[worst->culprit];
	const struct frame_module *module = &worst->tree.modules.items[frame->module];
	return module->id.length ? module : NULL;
}

static void print_advice_on_names(const struct report *report, const struct problems *problems)
{
	FILE *out = report->out;
	AUTO_MAP struct map listed = { 0 };
	VEC_EACH(problem, &problems->all) {
		const struct frame_module *file =
			stripped_file_of(problem, *incident_of(report, problem->slowest[0]));
		if (!file || listed.count == MOST_STRIPPED_LISTED)
			continue;
		struct module_id_text id = module_id_text(&file->id);
		if (!listed.count)
			fputs("\nSome culprits have no name, because their files are stripped:\n",
			      out);
		if (!(*map_at(&listed, hash_mix_text(0, id.text)))++)
			fprintf(out, "   %s, build ID %s\n", file->path, id.text);
	}
	if (listed.count)
		fputs("To name them, install their debug symbols (on Debian, PACKAGE-dbgsym), set\n"
		      "DEBUGINFOD_URLS or pass --debug-dir. Then run this report again.\n",
		      out);
}

static void print_problems(struct report *report, struct problems *problems)
{
	AUTO_FREE struct incident **incidents = xcalloc(problems->rows.count, sizeof(void *));
	report->state = incidents;
	AUTO_MAP struct map uses = { 0 };
	VEC_EACH(problem, &problems->all) {
		++*map_at(&uses, hash_mix_text(0, problem->leader->heading));
		want_slowest(problem);
		VEC_EACH(waiters, &problem->waiters)
			want_slowest(waiters);
	}
	problems_load(problems, report, keep_incident);
	print_totals(report, problems->rows.count);
	VEC_EACH(problem, &problems->all)
		print_problem(report, problem - problems->all.items + 1, problem,
			      map_get(&uses, hash_mix_text(0, problem->leader->heading)) > 1);
	print_advice_on_names(report, problems);
	for (size_t i = 0; i < problems->rows.count; i++)
		incident_free(incidents[i]);
	report->state = NULL;
}

const struct format text_format = {
	.name = "text",
	.print_problems = print_problems,
	.needs_only_culprits = true,
	.print_recordings = hot_print_text,
	.print_anomalies = anomalies_print_text,
};
