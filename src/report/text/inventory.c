// What stores hold, for someone whose filter matched none of it.
#include "base/text.h"
#include "report/input/pipeline.h"
#include "report/text/text.h"
#include "report/words.h"

enum { MOST_LISTED = 12 };

struct tallied {
	char *text;
	uint64_t count;
};

struct text_tally {
	VEC(struct tallied) entries;
	struct map entry_of_text;
};

struct inventory {
	int64_t first_ns, last_ns;
	struct text_tally types, causes, culprits, hosts;
};

static void tally_add(struct text_tally *tally, const char *text)
{
	if (!text)
		return;
	uint64_t *known = map_at(&tally->entry_of_text, hash_mix_text(0, text));
	if (!*known) {
		vec_push(&tally->entries, { xstrdup(text) });
		*known = tally->entries.count;
	}
	tally->entries.items[*known - 1].count++;
}

static int commonest_first(const void *left, const void *right)
{
	const struct tallied *a = left, *b = right;
	return COMPARE(b->count, a->count) ?: strcmp(a->text, b->text);
}

static void tally_print_and_free(struct text_tally *tally, const char *heading, FILE *out)
{
	size_t count = tally->entries.count;
	vec_sort(&tally->entries, commonest_first);
	for (size_t i = 0; i < count; i++) {
		struct tallied *entry = &tally->entries.items[i];
		if (i < MOST_LISTED)
			fprintf(out, "%s%s (%s)", i ? ", " : heading, entry->text,
				COUNT(entry->count));
		free(entry->text);
	}
	if (count > MOST_LISTED)
		fprintf(out, " and %s more", COUNT(count - MOST_LISTED));
	if (count)
		fputc('\n', out);
	vec_free(&tally->entries);
	map_free(&tally->entry_of_text);
}

static void add(struct report *report, struct incident **incident)
{
	struct inventory *inventory = report->state;
	const struct incident *it = *incident;
	AUTO_FREE char *culprit =
		it->culprit == NO_FRAME ? NULL : words_frame(&it->tree, it->culprit);
	inventory->first_ns = MIN(inventory->first_ns, it->time_ns);
	inventory->last_ns = MAX(inventory->last_ns, it->time_ns);
	tally_add(&inventory->types, filter_type_of(it));
	tally_add(&inventory->causes, cause_name(it->cause));
	tally_add(&inventory->culprits, culprit);
	tally_add(&inventory->hosts, report->origin.host);
}

void inventory_print(struct report *filtered, FILE *out)
{
	struct inventory inventory = { .first_ns = INT64_MAX };
	namer_free(&filtered->namer); // Its descriptors are needed here.
	struct report report = { filtered->inputs, .namer = filtered->namer, .state = &inventory };
	uint64_t count = pipeline_run(&report, &(struct filter){ 0 },
				      &(struct format){ .add = add, .needs_only_culprits = true });
	if (count)
		fprintf(out,
			"None fits the filter. Without it there %s %s:\n   times:    %s to %s\n",
			count == 1 ? "is" : "are", COUNT(count), text_time(inventory.first_ns).text,
			text_time(inventory.last_ns).text);
	tally_print_and_free(&inventory.types, "   types:    ", out);
	tally_print_and_free(&inventory.causes, "   causes:   ", out);
	tally_print_and_free(&inventory.culprits, "   culprits: ", out);
	tally_print_and_free(&inventory.hosts, "   hosts:    ", out);
	namer_free(&report.namer);
	hosts_free(&report.hosts);
}
