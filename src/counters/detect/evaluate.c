#include "counters/detect/evaluate.h"

#include "base/map.h"

#include <math.h>

enum { FEWEST_RUNS_TO_DRAW = 4, STRETCHES = 10 };

const double roc_false_alarms[ROC_POINTS] = { 0,   0.001, 0.002, 0.005, 0.01, 0.02, 0.05,
					      0.1, 0.2,	  0.3,	 0.5,	0.75, 1 };

static uint64_t program_key(const struct run *run)
{
	return hash_mix_text(0, run->program ?: "");
}

size_t evaluate_count_programs(const struct dataset *data)
{
	AUTO_MAP struct map programs = { 0 };
	VEC_EACH(run, &data->runs)
		if (run->label == LABEL_HEALTHY)
			*map_at(&programs, program_key(run)) = 1;
	return programs.count;
}

struct error *evaluate_split(const struct dataset *data, bool by_program, bool *is_training)
{
	AUTO_MAP struct map numbers = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < data->runs.count; i++) {
		if (data->runs.items[i].label != LABEL_HEALTHY)
			continue;
		uint64_t *number =
			map_at(&numbers, by_program ? program_key(&data->runs.items[i]) : i);
		*number = *number ?: ++count;
		is_training[i] = *number % 2;
	}
	if (count >= 2)
		return NULL;
	return error_hint(
		error_new(
			"two healthy %s are needed, one to train on and one to test, and there %s",
			by_program ? "programs" : "runs", count ? "is one" : "are none"),
		"Rows of one run resemble each other, so splitting it would flatter the model. Record another.");
}

struct error *evaluate_check_split(const struct dataset *data, const bool *is_training)
{
	AUTO_FREE uint64_t *hashes = xcalloc(data->runs.count, sizeof(*hashes));
	VEC_EACH(series, &data->series) {
		const uint8_t *bytes = (const uint8_t *)series->counts.items;
		for (size_t i = 0; i < series->counts.count * sizeof(float); i++)
			hashes[series->run] = hash_mix(hashes[series->run], bytes[i] + 1);
	}
	AUTO_MAP struct map trained = { 0 };
	for (size_t run = 0; run < data->runs.count; run++)
		if (is_training[run])
			*map_at(&trained, hashes[run]) = run + 1;
	for (size_t run = 0; run < data->runs.count; run++) {
		uint64_t twin = is_training[run] ? 0 : map_get(&trained, hashes[run]);
		if (!twin)
			continue;
		struct error *err = error_new(
			"%s would be tested, and has the same counts as %s, which is trained on",
			data->runs.items[run].name, data->runs.items[twin - 1].name);
		return error_hint(err, "Leave one of them out.");
	}
	return NULL;
}

struct test_set {
	const struct model *model;
	const struct dataset *data;
	window_vec windows; // The healthy, and then the abnormal.
	scored_vec scores;  // In the same order.
	size_t groups;
};

static void count_gaps(const struct dataset *data, const bool *is_chosen,
		       struct tested_class *class)
{
	double cells = 0, missing = 0, zeros = 0;
	VEC_EACH(series, &data->series) {
		for (size_t i = 0; is_chosen[series->run] && i < series->counts.count; i++) {
			cells++;
			missing += isnan(series->counts.items[i]) != 0;
			zeros += series->counts.items[i] == 0;
		}
	}
	class->missing_share = missing / cells;
	class->zero_share = zeros / cells;
}

static void score_class(struct test_set *test, const bool *is_training, enum label label,
			struct tested_class *class)
{
	const struct dataset *data = test->data;
	AUTO_FREE bool *is_chosen = xcalloc(data->runs.count, sizeof(bool));
	for (size_t run = 0; run < data->runs.count; run++)
		is_chosen[run] = !is_training[run] && data->runs.items[run].label == label;
	count_gaps(data, is_chosen, class);
	AUTO_VEC window_vec windows = dataset_windows(data, is_chosen, test->model->window);
	AUTO_FREE size_t *numbers = xcalloc(data->runs.count, sizeof(size_t));
	VEC_EACH(window, &windows) {
		size_t *number = &numbers[window_run(data, *window)];
		*number = *number ?: ++class->runs;
	}
	class->windows = windows.count;
	class->is_drawn_by_run = class->runs >= FEWEST_RUNS_TO_DRAW;
	size_t stretches = MIN(STRETCHES, windows.count), flagged = 0;
	for (size_t i = 0; i < windows.count; i++) {
		struct window window = *vec_push(&test->windows, windows.items[i]);
		size_t group = i * stretches / windows.count;
		if (class->is_drawn_by_run)
			group = numbers[window_run(data, window)] - 1;
		const float *counts = window_counts(data, window);
		double score = model_score(test->model, counts);
		vec_push(&test->scores,
			 { score, (uint32_t)(test->groups + group), label == LABEL_ABNORMAL });
		flagged += model_flags(test->model, &data->origin, counts, score);
	}
	class->flagged_share = (double)flagged / (double)MAX(windows.count, 1);
	test->groups += class->is_drawn_by_run ? class->runs : stretches;
}

static struct performance performance_of(const scored_vec *sorted)
{
	struct performance out = { roc_auc(sorted, NULL) };
	for (size_t i = 0; i < ROC_POINTS; i++)
		out.detection[i] = roc_detection(sorted, roc_false_alarms[i]);
	return out;
}

static double auc_by_run(const struct test_set *test)
{
	const struct dataset *data = test->data;
	AUTO_FREE struct {
		double sum, count;
	} *totals = xcalloc(data->runs.count, sizeof(*totals));
	for (size_t i = 0; i < test->windows.count; i++) {
		size_t run = window_run(data, test->windows.items[i]);
		totals[run].sum += test->scores.items[i].score;
		totals[run].count++;
	}
	AUTO_VEC scored_vec means = { 0 };
	for (size_t run = 0; run < data->runs.count; run++)
		if (totals[run].count > 0)
			vec_push(&means, { totals[run].sum / totals[run].count, 0,
					   data->runs.items[run].label == LABEL_ABNORMAL });
	roc_sort(&means);
	return roc_auc(&means, NULL);
}

static scored_vec score_by_event(const struct test_set *test, size_t event, enum side side)
{
	const struct model *model = test->model;
	scored_vec scores = { 0 };
	for (size_t i = 0; i < test->windows.count; i++) {
		const float *counts = window_counts(test->data, test->windows.items[i]);
		double excess = -model->transforms[event].median * model->window;
		for (size_t row = 0; row < model->window; row++)
			excess += counts[row * dataset_width(test->data) + event];
		struct scored *scored = vec_push(&scores, test->scores.items[i]);
		if (side == SIDE_EITHER)
			scored->score = fabs(excess);
		else
			scored->score = side == SIDE_ABOVE ? excess : -excess;
	}
	roc_sort(&scores);
	return scores;
}

static scored_vec find_rival(const struct test_set *test, struct evaluation *out)
{
	double best = -1;
	for (size_t event = 0; event < dataset_width(test->data); event++) {
		for (enum side side = 0; side < SIDES; side++) {
			AUTO_VEC scored_vec scores = score_by_event(test, event, side);
			double auc = roc_auc(&scores, NULL);
			if (auc > best) {
				best = auc;
				out->rival_event = event;
				out->rival_side = side;
			}
		}
	}
	return score_by_event(test, out->rival_event, out->rival_side);
}

struct error *evaluate(const struct model *model, const struct dataset *data,
		       const bool *is_training, struct evaluation *out)
{
	struct test_set test = { model, data };
	struct evaluation result = { 0 };
	score_class(&test, is_training, LABEL_HEALTHY, &result.healthy);
	size_t healthy_groups = test.groups;
	score_class(&test, is_training, LABEL_ABNORMAL, &result.abnormal);
	struct error *err = NULL;
	if (result.healthy.windows && result.abnormal.windows) {
		result.run_auc = auc_by_run(&test);
		AUTO_VEC scored_vec rival = find_rival(&test, &result);
		roc_sort(&test.scores);
		result.model = performance_of(&test.scores);
		result.rival = performance_of(&rival);
		roc_bootstrap(&test.scores, &rival, healthy_groups, test.groups - healthy_groups,
			      &result.auc, &result.lead);
		*out = result;
	} else {
		err = error_hint(
			error_new("there is no %s window to test on",
				  result.healthy.windows ? "abnormal" : "healthy"),
			"Name files after both --healthy and --abnormal. A window with a missing count is left out.");
	}
	vec_free(&test.windows);
	vec_free(&test.scores);
	return err;
}
