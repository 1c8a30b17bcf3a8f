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

static char *describe_state(const struct scene *scene, struct viewpoint viewpoint)
{
	if (!scene->supervisors && scene->is_refused)
		return xstrdup("figures of the whole store; use sudo for live ones");
	if (!scene->supervisors)
		return xstrdup("not running here; figures of the whole store");
	if (scene->silent)
		return scene->supervisors == 1 ? xstrdup("the supervisor does not answer")
					       : xasprintf("%u of %u supervisors do not answer",
							   scene->silent, scene->supervisors);
	if (scene->learning == scene->supervisors)
		return xstrdup("learning; nothing is guarded yet");
	AUTO_FREE char *runs = xasprintf(", %u runs", scene->supervisors);
	return xasprintf("live%s; percentiles of %s", scene->supervisors > 1 ? runs : "",
			 viewpoint.is_whole_run ? "the whole run" : "the last 10 s");
}

void layout_title(struct sheet *sheet, const struct scene *scene, struct viewpoint viewpoint)
{
	AUTO_FREE char *state = describe_state(scene, viewpoint);
	sheet_add(sheet, scene->silent ? STYLE_ALARM : STYLE_TITLE, "%s: %s",
		  scene->program ?: text_base_name(scene->store_path), state);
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

// As the sheet narrows, the columns that tell least go first. Returns the width left for names.
static int choose_columns(const struct scene *scene, int width, bool is_shown[COLUMN_COUNT])
{
	static const int by_need[] = { P99, RATE, THRESHOLD, P50, INCIDENTS, UNITS };
	int wanted = (int)strlen("TYPE");
	VEC_EACH(row, &scene->rows)
		wanted = MAX(wanted, sheet_columns(row->name));
	for (size_t i = 0; i < LENGTH(by_need); i++) {
		int column = by_need[i];
		if (column == RATE && !scene->supervisors)
			continue;
		if (width - columns[column].width <
		    MIN(wanted, column == UNITS ? WIDEST_LISTED_NAME : NARROWEST_NAME))
			break;
		is_shown[column] = true;
		width -= columns[column].width;
	}
	return MIN(width, wanted);
}

static void add_row(struct sheet *sheet, enum style style, const char *name, int name_width,
		    const struct short_text cells[COLUMN_COUNT], const bool is_shown[COLUMN_COUNT])
{
	char figures[COLUMN_COUNT * sizeof(struct short_text) + 1] = "", *end = figures;
	for (int column = 0; column < COLUMN_COUNT; column++)
		if (is_shown[column])
			end += sprintf(end, " %*s", columns[column].width - 1,
				       cells ? cells[column].text : columns[column].heading);
	AUTO_FREE char *fitted = sheet_fit(name, name_width);
	sheet_add(sheet, style, "%s%s", fitted, figures);
}

// How many of the items fit in so many lines, leaving one to say that there are more.
static size_t count_shown(size_t count, int lines)
{
	return (int)count <= lines ? count : (size_t)MAX(lines - 1, MIN(lines, 1));
}

static bool is_overrunning(const struct scene *scene, const struct type_row *row)
{
	VEC_EACH(late, &scene->overrunning)
		if (strcmp(late->type, row->name) == 0)
			return true;
	return false;
}

void layout_types(struct sheet *sheet, const struct scene *scene, struct viewpoint viewpoint,
		  int height)
{
	if (height < 1)
		return;
	bool is_shown[COLUMN_COUNT] = { 0 };
	int name_width = choose_columns(scene, sheet->width, is_shown);
	add_row(sheet, STYLE_HEADING, "TYPE", name_width, NULL, is_shown);
	size_t shown = count_shown(scene->rows.count, height - 1);
	for (const struct type_row *row = scene->rows.items; row && row < scene->rows.items + shown;
	     row++) {
		const latency_vec *latencies =
			viewpoint.is_whole_run || !scene->supervisors ? &row->all : &row->recent;
		bool has_units = strcmp(row->name, BACKLOG_NAME) != 0;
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
		add_row(sheet, is_overrunning(scene, row) ? STYLE_ALARM : STYLE_PLAIN, row->name,
			name_width, cells, is_shown);
	}
	if ((int)shown < height - 1 && shown < scene->rows.count)
		sheet_add(sheet, STYLE_FAINT, "and %zu more; t shows all",
			  scene->rows.count - shown);
	else if (height > 1 && !scene->rows.count)
		sheet_add(sheet, STYLE_FAINT, "no units yet");
}

static char *fit_listed_name(const struct sheet *sheet, const char *name, int widest)
{
	int room = MIN(MAX(sheet->width / 4, NARROWEST_NAME), WIDEST_LISTED_NAME);
	return sheet_fit(name, MIN(widest, room));
}

static void add_overrunning(struct sheet *sheet, const struct scene *scene, int height)
{
	size_t count = scene->overrunning.count;
	if (height > 0)
		sheet_add(sheet, STYLE_HEADING, "OVERRUNNING NOW: %s",
			  count ? COUNT(count) : "none");
	int widest = 0;
	VEC_EACH(late, &scene->overrunning)
		widest = MAX(widest, sheet_columns(late->type));
	for (int i = 0; i < MIN((int)count, height - 1); i++) {
		const struct overrunning *late = &scene->overrunning.items[i];
		struct incident bare = { .cause = late->unit.cause, .culprit = NO_FRAME };
		AUTO_FREE char *cause = words_cause(late->incident ?: &bare);
		AUTO_FREE char *name = fit_listed_name(sheet, late->type, widest);
		AUTO_FREE char *thread = xasprintf("thread %-7d ", late->unit.tid);
		sheet_add(sheet, STYLE_ALARM, "  %s%s %7s  %s", sheet->width < WIDE ? "" : thread,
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

static void add_incidents(struct sheet *sheet, const struct scene *scene, size_t chosen, int height)
{
	size_t count = scene->incidents.count;
	if (height > 0)
		sheet_add(sheet, STYLE_HEADING, "RECENT INCIDENTS%s", count ? "" : ": none");
	if (height < 2)
		return;
	int widest = 0;
	VEC_EACH(incident, &scene->incidents)
		widest = MAX(widest, sheet_columns(type_of(*incident)));
	size_t lines = height - 1, first = chosen / lines * lines;
	for (size_t i = first; i < MIN(count, first + lines); i++) {
		const struct incident *incident = scene->incidents.items[i];
		AUTO_FREE char *name = fit_listed_name(sheet, type_of(incident), widest);
		AUTO_FREE char *cause = words_cause(incident);
		AUTO_FREE char *which = xasprintf("%5" PRId64 " %-8s ", incident->id,
						  when_text(incident->time_ns).text);
		sheet_add(sheet, i == chosen ? STYLE_CHOSEN : STYLE_PLAIN, "%c %s%s %7s%c %s",
			  i == chosen ? '>' : ' ', sheet->width < WIDE ? "" : which, name,
			  DURATION((double)incident->elapsed_ns), incident->finished ? ' ' : '+',
			  cause);
	}
}

void layout_overview(struct sheet *sheet, const struct scene *scene, struct viewpoint viewpoint,
		     int height)
{
	int gap = height >= 16, end = (int)sheet->lines.count + height;
	int late = scene->supervisors ? 1 + MIN((int)scene->overrunning.count, height / 4) : 0;
	int listed = 1 + MIN((int)scene->incidents.count, height / 3);
	layout_types(sheet, scene, viewpoint,
		     MAX(height - late - listed - 2 * gap, MIN(height, 2)));
	if (gap && late)
		sheet_add(sheet, STYLE_PLAIN, " ");
	add_overrunning(sheet, scene, MIN(late, end - (int)sheet->lines.count));
	if (gap)
		sheet_add(sheet, STYLE_PLAIN, " ");
	add_incidents(sheet, scene, viewpoint.chosen, end - (int)sheet->lines.count);
}
