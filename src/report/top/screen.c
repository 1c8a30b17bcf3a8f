#include "report/top/screen.h"

#include "base/clock.h"
#include "base/text.h"
#include "report/text/text.h"
#include "report/top/layout.h"
#include "report/words.h"

#include <curses.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>

#define REFRESH_NS NS_PER_S
// A rate takes two snapshots, and the user is waiting for the first.
#define SECOND_REFRESH_NS (NS_PER_S / 4)

enum { ESCAPE = 27, ESCAPE_DELAY_MS = 50, PAIR_ALARM = 1, PAIR_TITLE };

enum mode { MODE_OVERVIEW, MODE_TYPES, MODE_INCIDENT };

struct view {
	struct dashboard dashboard;
	struct error *error; // Of the last refresh.
	enum mode mode;
	bool is_whole_run, has_colour;
	int64_t chosen_id; // 0 follows the newest incident.
	int first_line;	   // Of a pane that scrolls.
	char *incident_text;
	struct report report; // For its debug files, which take a while to load.
};

static volatile sig_atomic_t should_exit;

static void on_signal(int number)
{
	should_exit = true;
}

static size_t chosen_index(const struct view *view)
{
	const incident_vec *incidents = &view->dashboard.incidents;
	size_t index = 0;
	while (view->chosen_id && index + 1 < incidents->count &&
	       incidents->items[index]->id > view->chosen_id)
		index++;
	return index;
}

static void print_incident(struct report *report, struct incident *incident)
{
	namer_fill_in(&report->namer, &incident->tree);
	AUTO_FREE char *overrun = words_overrun(incident), *cause = words_cause(incident);
	fprintf(report->out, "\nIncident %" PRId64 ": %s, %s\n\n", incident->id, overrun, cause);
	fprintf(report->out, "   began:   %s\n", text_time(incident->time_ns).text);
	fprintf(report->out, "   thread:  %d (%s) of process %d\n", incident->tid,
		incident->thread ?: "?", incident->pid);
	if (incident->peer)
		fprintf(report->out, "   peer:    %s\n", incident->peer);
	detail_print_evidence(report, incident, DETAIL_WHOLE);
}

// If it is no longer among the latest, its text stays as it was.
static void describe_chosen(struct view *view)
{
	VEC_EACH(incident, &view->dashboard.incidents) {
		if ((*incident)->id != view->chosen_id)
			continue;
		free(take(&view->incident_text));
		view->report.out = xopen_memstream(&view->incident_text);
		print_incident(&view->report, *incident);
		fclose(view->report.out);
	}
}

static attr_t attributes_of(enum style style, bool has_colour)
{
	static const attr_t attributes[] = {
		[STYLE_PLAIN] = A_NORMAL,
		[STYLE_TITLE] = A_BOLD,
		[STYLE_HEADING] = A_BOLD | A_UNDERLINE,
		[STYLE_ALARM] = A_BOLD,
		[STYLE_CHOSEN] = A_REVERSE,
		[STYLE_FAINT] = A_DIM,
	};
	int pair = style == STYLE_ALARM ? PAIR_ALARM : style == STYLE_TITLE ? PAIR_TITLE : 0;
	return attributes[style] | COLOR_PAIR(has_colour ? pair : 0);
}

static void paint(const struct view *view, const struct pane *pane, int first, int row, int height)
{
	for (int i = 0; i < height && first + i < (int)pane->lines.count; i++) {
		const struct pane_line *line = &pane->lines.items[first + i];
		attrset(attributes_of(line->style, view->has_colour));
		mvaddstr(row + i, 0, line->text);
	}
}

static int body_height(void)
{
	return MAX(LINES - 2, 1);
}

static void draw(struct view *view)
{
	static const char *const keys[] = {
		[MODE_OVERVIEW] = "q quit  Enter open  Up/Down choose  t all types  w whole run",
		[MODE_TYPES] = "q back  Up/Down scroll  w whole run",
		[MODE_INCIDENT] = "q back  Up/Down scroll  Left/Right newer/older",
	};
	struct view_state state = { view->is_whole_run, chosen_index(view) };
	AUTO_PANE struct pane edges = { COLS }, body = { COLS };
	layout_title(&edges, &view->dashboard, state);
	pane_add(&edges, view->error ? STYLE_ALARM : STYLE_FAINT, "%s",
		 view->error ? view->error->message : keys[view->mode]);
	if (view->mode == MODE_OVERVIEW)
		layout_overview(&body, &view->dashboard, state, body_height());
	else if (view->mode == MODE_TYPES)
		layout_types(&body, &view->dashboard, state, INT_MAX);
	else
		pane_add_wrapped(&body, view->incident_text ?: "");
	view->first_line = MAX(MIN(view->first_line, (int)body.lines.count - body_height()), 0);
	erase();
	paint(view, &edges, 1, LINES - 1, 1);
	paint(view, &edges, 0, 0, 1);
	paint(view, &body, view->first_line, 1, body_height());
	refresh();
}

static int lines_moved_by(int key)
{
	const struct {
		int key, letter, lines;
	} moves[] = {
		{ KEY_UP, 'k', -1 },
		{ KEY_DOWN, 'j', 1 },
		{ KEY_PPAGE, ERR, -body_height() },
		{ KEY_NPAGE, ' ', body_height() },
		{ KEY_HOME, 'g', -INT_MAX / 2 },
		{ KEY_END, 'G', INT_MAX / 2 },
	};
	for (size_t i = 0; i < LENGTH(moves); i++)
		if (key == moves[i].key || key == moves[i].letter)
			return moves[i].lines;
	return 0;
}

static void choose(struct view *view, int steps)
{
	const incident_vec *incidents = &view->dashboard.incidents;
	int index = MIN((int)chosen_index(view) + steps, (int)incidents->count - 1);
	bool follows = index <= 0 && view->mode == MODE_OVERVIEW;
	view->chosen_id = follows || !incidents->count ? 0 : incidents->items[MAX(index, 0)]->id;
}

static void enter(struct view *view, enum mode mode, int steps)
{
	view->mode = mode;
	view->first_line = 0;
	choose(view, steps);
	if (mode == MODE_INCIDENT)
		describe_chosen(view);
}

// Returns whether to go on.
static bool handle_key(struct view *view, int key)
{
	bool is_overview = view->mode == MODE_OVERVIEW;
	bool is_enter = key == '\n' || key == '\r' || key == KEY_ENTER;
	if (key == 'q' && is_overview)
		return false;
	if (key == 'q' || key == ESCAPE || key == KEY_BACKSPACE)
		enter(view, MODE_OVERVIEW, 0);
	else if (key == 't')
		enter(view, view->mode == MODE_TYPES ? MODE_OVERVIEW : MODE_TYPES, 0);
	else if (key == 'w')
		view->is_whole_run = !view->is_whole_run;
	else if (is_enter && is_overview && view->dashboard.incidents.count)
		enter(view, MODE_INCIDENT, 0);
	else if ((key == KEY_LEFT || key == KEY_RIGHT) && view->mode == MODE_INCIDENT)
		enter(view, MODE_INCIDENT, key == KEY_LEFT ? -1 : 1);
	else if (is_overview)
		choose(view, lines_moved_by(key));
	else
		view->first_line += lines_moved_by(key);
	return true;
}

static bool has_hung_up(void)
{
	return poll(&(struct pollfd){ STDIN_FILENO }, 1, 0) > 0;
}

static void interact(struct view *view)
{
	int64_t due_ns = clock_now_ns() + SECOND_REFRESH_NS;
	while (!should_exit && !has_hung_up()) {
		draw(view);
		timeout((int)(MAX(due_ns - clock_now_ns(), 0) / NS_PER_MS) + 1);
		int key = getch();
		if (key != ERR && !handle_key(view, key))
			return;
		if (clock_now_ns() < due_ns)
			continue;
		due_ns = clock_now_ns() + REFRESH_NS;
		error_free(view->error);
		view->error = dashboard_refresh(&view->dashboard);
		if (view->mode == MODE_INCIDENT)
			describe_chosen(view);
	}
}

static bool start_colour(void)
{
	const char *refusal = getenv("NO_COLOR");
	return !(refusal && *refusal) && has_colors() && start_color() == OK &&
	       use_default_colors() == OK && init_pair(PAIR_ALARM, COLOR_RED, -1) == OK &&
	       init_pair(PAIR_TITLE, COLOR_CYAN, -1) == OK;
}

static struct error *take_terminal(struct view *view)
{
	setlocale(LC_CTYPE, "");
	// Before ncurses puts in handlers of its own, which exit with a failure.
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	SCREEN *screen = newterm(NULL, stdout, stdin);
	bool can_draw = screen && tigetstr("cup");
	if (can_draw) {
		cbreak();
		noecho();
		keypad(stdscr, true);
		set_escdelay(ESCAPE_DELAY_MS);
		curs_set(0);
		view->has_colour = start_colour();
		interact(view);
	}
	if (screen) {
		endwin();
		delscreen(screen);
	}
	if (can_draw)
		return NULL;
	return error_hint(
		error_new("cannot draw on a terminal of the type '%s'", getenv("TERM") ?: ""),
		"Set TERM to one that can, such as xterm; or use 'perfguard report'.");
}

struct error *screen_show(const char *store_path)
{
	unsetenv("DEBUGINFOD_URLS"); // A download would freeze the view; `report` asks instead.
	struct view view = { .dashboard.store_path = store_path };
	struct error *err = dashboard_refresh(&view.dashboard) ?: take_terminal(&view);
	dashboard_free(&view.dashboard);
	error_free(view.error);
	free(view.incident_text);
	namer_free(&view.report.namer);
	return err;
}
