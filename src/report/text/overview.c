// The report for people: incidents grouped by culprit, the costliest group first.
#include "base/text.h"
#include "report/anomalies.h"
#include "report/hot.h"
#include "report/text/detail.h"
#include "report/text/grouping.h"
#include "report/words.h"

#include <ctype.h>
#include <inttypes.h>

enum { DEFAULT_HOSTS_LISTED = 10, MOST_STRIPPED_LISTED = 5 };

static void add(struct report *report, struct incident **incident)
{
	report->state = report->state ?: xcalloc(1, sizeof(struct grouping));
	grouping_add(report->state, report, take(incident));
}

static void print_list(const struct report *report, const struct culprit_group *group, size_t first,
		       const char *indent)
{
	for (const struct grouped_incident *it = group->worst + first; it->incident; it++) {
		AUTO_FREE char *overrun = words_overrun(it->incident);
		AUTO_FREE char *id = hosts_cite(&report->hosts, it->host_number, it->incident->id);
		fprintf(report->out, "%sincident %s: %s\n", indent, id, overrun);
	}
	if (group->count > GROUP_KEEPS)
		fprintf(report->out, "%sand %s more\n", indent, COUNT(group->count - GROUP_KEEPS));
}

static void print_hosts(const struct report *report, const struct culprit_group *group)
{
	AUTO_FREE char *hosts =
		hosts_describe(&report->hosts, &group->hosts, report->top ?: DEFAULT_HOSTS_LISTED);
	fprintf(report->out, "   hosts:   %s\n", hosts);
}

// Tells apart the groups that read alike, and owns up to a match by name.
static void print_builds(FILE *out, const struct culprit_group *group)
{
	const struct incident *worst = group->worst[0].incident;
	if (group->is_excused || worst->culprit == NO_FRAME)
		return;
	const struct frame *frame = &worst->tree.frames.items[worst->culprit];
	const struct frame_module *module = &worst->tree.modules.items[frame->module];
	const char *file = text_base_name(module->path);
	if (group->builds.count > 1)
		fprintf(out, "   builds:  %s of %s, matched by name\n", COUNT(group->builds.count),
			file);
	else if (module->id.length)
		fprintf(out, "   build:   %s of %s, at %#" PRIx64 "\n",
			module_id_text(&module->id).text, file, frame->function);
}

static void print_group(struct report *report, size_t rank, const struct culprit_group *group,
			bool has_namesake)
{
	FILE *out = report->out;
	fprintf(out, "\n%s%zu. %c%s: %s incident%s, %s in all%s\n", BOLD(report), rank,
		toupper(group->heading[0]), group->heading + 1, COUNT(group->count),
		text_plural(group->count), DURATION(group->total_ns), PLAIN(report));
	if (report->hosts.all.count > 1)
		print_hosts(report, group);
	if (report->hosts.all.count > 1 || has_namesake || group->builds.count > 1)
		print_builds(out, group);
	if (!group->is_excused)
		detail_print(report, group->worst[0].incident, group->worst[0].host_number);
	print_list(report, group, !group->is_excused, "   ");
	VEC_EACH(waiters, &group->waiters) {
		fprintf(out, "   waiting for it, %s:\n", waiters->heading);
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

// The file of the group's culprit, if that has no name and debug files could give it one.
static const struct frame_module *stripped_file_of(const struct culprit_group *group)
{
	const struct incident *worst = group->worst[0].incident;
	if (group->is_excused || group->culprit.key || worst->culprit == NO_FRAME)
		return NULL;
	const struct frame *frame = &worst->tree.frames.items[worst->culprit];
	const struct frame_module *module = &worst->tree.modules.items[frame->module];
	return module->id.length ? module : NULL;
}

static void print_advice_on_names(FILE *out, const struct grouping *grouping)
{
	AUTO_MAP struct map listed = { 0 };
	VEC_EACH(group, &grouping->all) {
		const struct frame_module *file = stripped_file_of(group);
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

static void finish(struct report *report)
{
	AUTO_FREE struct grouping *grouping = report->state ?: xcalloc(1, sizeof(*grouping));
	grouping_settle(grouping);
	print_totals(report, grouping->count);
	AUTO_MAP struct map uses = { 0 };
	VEC_EACH(group, &grouping->all)
		++*map_at(&uses, hash_mix_text(0, group->heading));
	VEC_EACH(group, &grouping->all)
		print_group(report, group - grouping->all.items + 1, group,
			    map_get(&uses, hash_mix_text(0, group->heading)) > 1);
	print_advice_on_names(report->out, grouping);
	grouping_free(grouping);
}

const struct format text_format = {
	.name = "text",
	.add = add,
	.finish = finish,
	.print_recordings = hot_print_text,
	.print_anomalies = anomalies_print_text,
};
