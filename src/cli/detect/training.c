#include "cli/detect/training.h"

#include "base/notice.h"

struct training_settings chosen_training = DEFAULT_TRAINING;

static double parse_share(struct argp_state *state, const char *option, const char *text)
{
	double share;
	bool is_percent;
	bool is_number = option_read_percent(text, &share, &is_percent);
	if (is_percent)
		share /= 100;
	if (!is_number || share < 1e-5 || share > 0.5)
		argp_error(state, "%s takes a share from 0.001%% to 50%%, such as 0.01 or 1%%",
			   option);
	return share;
}

static void parse_false_alarms(struct argp_state *state, char *text)
{
	chosen_training.false_alarms = parse_share(state, "--false-alarms", text);
}

static void parse_window(struct argp_state *state, char *text)
{
	chosen_training.window = option_count(state, "--window", text, 1, LONGEST_WINDOW);
}

static void parse_nu(struct argp_state *state, char *text)
{
	chosen_training.nu = parse_share(state, "--nu", text);
}

static const struct option_row options[] = {
	{ "false-alarms", 0, "SHARE",
	  "Flag this share of healthy windows, such as 0.001 or 0.1% (default: 1%)",
	  .parse = parse_false_alarms },
	{ "window", 'w', "N", "Judge N consecutive samples together (default: 4)",
	  .parse = parse_window },
	{ "nu", 0, "SHARE", "The SVM's share of outliers (default: 5%)", .parse = parse_nu },
	{ 0 },
};

const struct option_table training_options = { options };

void training_warn(const struct model *model, const struct training_report *report)
{
	VEC_EACH(event, &model->left_out.events)
		notice("%s is left out: it was never counted, or the audit found it dead", *event);
	origin_warn_of_untrusted(&model->origin);
	if (model->false_alarms > chosen_training.false_alarms)
		notice("%zu held-out windows can promise only %.2g%% false alarms, not "
		       "%g%%; record for longer",
		       report->held_out, 100 * model->false_alarms,
		       100 * chosen_training.false_alarms);
	if (!report->held_out_runs)
		notice("the threshold rests on held-out stretches of the same runs; with three or "
		       "more runs it rests on whole ones, and holds better");
}
