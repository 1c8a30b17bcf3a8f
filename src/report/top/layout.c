#include "report/top/layout.h"

#include "base/text.h"
#include "report/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { RATE, P50, P99, THRESHOLD, UNITS, INCIDENTS, COLUMN_COUNT };

enum {
	NARROWEST_NAME = 12,
	WIDEST_LISTED_NAME = 32,
	WIDE = 72, // From here on, lists have room for times of day and threads.
};

static const struct column {
	const char *heading;
	int width;
} columns[COLUMN_COUNT] = {
	[RATE] = { "RATE/s", 10 }, [P50] = { "P50", 8 },
	[P99] = { "P99", 8 },	   [THRESHOLD] = { "THRESHOLD", 10 },
	[UNITS] = { "UNITS", 15 }, [INCIDENTS] = { "INCIDENTS", 10 },
};

static const struct short_text unknown = { "-" };

static char *describe_state(const struct dashboard *dashboard, struct view_state view)
{
	if (!dashboard->supervisors && dashboard->is_refused)
		return xstrdup("figures of the whole store; use sudo for live ones");
	if (!dashboard->supervisors)
		return xstrdup("not running here; figures of the whole store");
	if (dashboard->silent)
		return dashboard->supervisors == 1
			       ? xstrdup("the supervisor does not answer")
			       : xasprintf("%u of %u supervisors do not answer", dashboard->silent,
					   dashboard->supervisors);
	if (dashboard->learning == dashboard->supervisors)
		return xstrdup("learning; nothing is guarded yet");
	AUTO_FREE char *runs = xasprintf(", %u runs", dashboard->supervisors);
	return xasprintf("live%s; percentiles of %s", dashboard->supervisors > 1 ? runs : "",
			 view.is_whole_run ? "the whole run" : "the last 10 s");
}

void layout_title(struct pane *pane, const struct dashboard *dashboard, struct view_state view)
{
	AUTO_FREE char *state = describe_state(dashboard, view);
	pane_add(pane, dashboard->silent ? STYLE_ALARM : STYLE_TITLE, "%s: %s",
		 dashboard->program ?: text_base_name(dashboard->store_path), state);
}

static struct short_text rate_text(double per_second)
{
	struct short_text text = unknown;
	if (per_second > 0 && per_second < 9.95)
		snprintf(text.text, sizeof(text.text), "%.1f", per_second);
	else if (per_second >= 0)
		text = text_count((uint64_t)fmin(round(per_second), 1e18));
	return text;
}

static struct short_text quantile_text(const latency_vec *latencies, double share)
{
	return latencies->count ? text_duration(latencies_quantile_ns(latencies, share)) : unknown;
}

// As the pane narrows, the columns that tell least go first. Returns the width left for names.
static int choose_columns(const struct dashboard *dashboard, int width, bool is_shown[COLUMN_COUNT])
{
	static const int by_need[] = { P99, RATE, THRESHOLD, P50, INCIDENTS, UNITS };
	int wanted = (int)strlen("TYPE");
	VEC_EACH(row, &dashboard->rows)
		wanted = MAX(wanted, pane_columns(row->name));
	for (size_t i = 0; i < LENGTH(by_need); i++) {
		int column = by_need[i];
		if (column == RATE && !dashboard->supervisors)
			continue;
		if (width - columns[column].width <
		    MIN(wanted, column == UNITS ? WIDEST_LISTED_NAME : NARROWEST_NAME))
			break;
		is_shown[column] = true;
		width -= columns[column].width;
	}
	return MIN(width, wanted);
}

static void add_row(struct pane *pane, enum style style, const char *name, int name_width,
		    const struct short_text cells[COLUMN_COUNT], const bool is_shown[COLUMN_COUNT])
{
	char figures[COLUMN_COUNT * sizeof(struct short_text) + 1] = "", *end = figures;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (is_shown[column])
			end += sprintf(end, " %*s", columns[column].width - 1,
				       cells ? cells[column].text : columns[column].heading);
	AUTO_FREE char *fitted = pane_fit(name, name_width);
	pane_add(pane, style, "%s%s", fitted, figures);
}

// How many of the items fit in so many lines, leaving one to say that there are more.
static size_t count_shown(size_t count, int lines)
{
	return (int)count <= lines ? count : (size_t)MAX(lines - 1, MIN(lines, 1));
}

static bool is_overrunning(const struct dashboard *dashboard, const struct type_row *row)
{
	VEC_EACH(late, &dashboard->overrunning)
		if (strcmp(late->type, row->name) == 0)
			return true;
	return false;
}

void layout_types(struct pane *pane, const struct dashboard *dashboard, struct view_state view,
		  int height)
{
	if (height < 1)
		return;
	bool is_shown[COLUMN_COUNT] = { 0 };
	int name_width = choose_columns(dashboard, pane->width, is_shown);
	add_row(pane, STYLE_HEADING, "TYPE", name_width, NULL, is_shown);
	size_t shown = count_shown(dashboard->rows.count, height - 1);
	for (const struct type_row *row = dashboard->rows.items;
	     row && row < dashboard->rows.items + shown; row++) {
		const latency_vec *latencies =
			view.is_whole_run || !dashboard->supervisors ? &row->all : &row->recent;
		bool has_units = snapshot_type_has_units(row->name);
		const struct short_text cells[COLUMN_COUNT] = {
			[RATE] = has_units ? rate_text(row->per_second) : unknown,
			[P50] = quantile_text(latencies, 0.5),
			[P99] = quantile_text(latencies, 0.99),
			[THRESHOLD] = row->threshold_ns < 0
					      ? unknown
					      : text_duration((double)row->threshold_ns),
			[UNITS] = has_units ? text_count(row->units) : unknown,
			[INCIDENTS] = text_count(row->incidents),
		};
		add_row(pane, is_overrunning(dashboard, row) ? STYLE_ALARM : STYLE_PLAIN, row->name,
			name_width, cells, is_shown);
	}
	if ((int)shown < height - 1 && shown < dashboard->rows.count)
		pane_add(pane, STYLE_FAINT, "and %zu more; t shows all",
			 dashboard->rows.count - shown);
	else if (height > 1 && !dashboard->rows.count)
		pane_add(pane, STYLE_FAINT, "no units yet");
}

static char *fit_listed_name(const struct pane *pane, const char *name, int widest)
{
	int room = MIN(MAX(pane->width / 4, NARROWEST_NAME), WIDEST_LISTED_NAME);
	return pane_fit(name, MIN(widest, room));
}

static void add_overrunning(struct pane *pane, const struct dashboard *dashboard, int height)
{
	size_t count = dashboard->overrunning.count;
	if (height > 0)
		pane_add(pane, STYLE_HEADING, "OVERRUNNING NOW: %s", count ? COUNT(count) : "none");
	int widest = 0;
	VEC_EACH(late, &dashboard->overrunning)
		widest = MAX(widest, pane_columns(late->type));
	for (int i = 0; i < MIN((int)count, height - 1); i++) {
		const struct overrunning *late = &dashboard->overrunning.items[i];
		struct incident bare = { .cause = late->unit.cause, .culprit = NO_FRAME };
		AUTO_FREE char *cause = words_cause_and_holder(late->incident ?: &bare);
		AUTO_FREE char *name = fit_listed_name(pane, late->type, widest);
		AUTO_FREE char *thread = xasprintf("thread %-7d ", late->unit.tid);
		pane_add(pane, STYLE_ALARM, "  %s%s %7s  %s", pane->width < WIDE ? "" : thread,
			 name, DURATION((double)late->unit.elapsed_ns), cause);
	}
}

static const char *type_of(const struct incident *incident)
{
	return incident->is_backlog ? BACKLOG_NAME : incident->type ?: UNTYPED_NAME;
}

// The time of day, here; or the date, for another day.
static struct short_text when_text(int64_t unix_ns)
{
	time_t then_s = unix_ns / NS_PER_S, now_s = time(NULL);
	struct tm then, now;
	struct short_text text = unknown;
	if (localtime_r(&then_s, &then) && localtime_r(&now_s, &now))
		strftime(text.text, sizeof(text.text),
			 then.tm_yday == now.tm_yday && then.tm_year == now.tm_year ? "%T"
										    : "%b %e",
			 &then);
	return text;
}

static void add_incidents(struct pane *pane, const struct dashboard *dashboard, size_t chosen,
			  int height)
{
	size_t count = dashboard->incidents.count;
	if (height > 0)
		pane_add(pane, STYLE_HEADING, "RECENT INCIDENTS%s", count ? "" : ": none");
	if (height < 2)
		return;
	int widest = 0;
	VEC_EACH(incident, &dashboard->incidents)
		widest = MAX(widest, pane_columns(type_of(*incident)));
	size_t lines = height - 1, first = chosen / lines * lines;
	for (size_t i = first; i < MIN(count, first + lines); i++) {
		const struct incident *incident = dashboard->incidents.items[i];
		AUTO_FREE char *name = fit_listed_name(pane, type_of(incident), widest);
		AUTO_FREE char *cause = words_cause_and_holder(incident),
			       *told = words_request(&incident->request);
		text_append(&told, ": ", cause);
		AUTO_FREE char *which = xasprintf("%5" PRId64 " %-8s ", incident->id,
						  when_text(incident->time_ns).text);
		pane_add(pane, i == chosen ? STYLE_CHOSEN : STYLE_PLAIN, "%c %s%s %7s%c %s",
			 i == chosen ? '>' : ' ', pane->width < WIDE ? "" : which, name,
			 DURATION((double)incident->elapsed_ns), incident->finished ? ' ' : '+',
			 told);
	}
}

void layout_overview(struct pane *pane, const struct dashboard *dashboard, struct view_state view,
		     int height)
{
	int gap = height >= 16, end = (int)pane->lines.count + height;
	int late =
		dashboard->supervisors ? 1 + MIN((int)dashboard->overrunning.count, height / 4) : 0;
	int listed = 1 + MIN((int)dashboard->incidents.count, height / 3);
	layout_types(pane, dashboard, view, MAX(height - late - listed - 2 * gap, MIN(height, 2)));
	if (gap && late)
		pane_add(pane, STYLE_PLAIN, " ");
	add_overrunning(pane, dashboard, MIN(late, end - (int)pane->lines.count));
	if (gap)
		pane_add(pane, STYLE_PLAIN, " ");
	add_incidents(pane, dashboard, view.chosen, end - (int)pane->lines.count);
}
