#include "cli/detect/training.h"

#include "base/notice.h"
#include "cli/option.h"

enum { OPTION_FALSE_ALARMS = 256, OPTION_NU };

static const struct argp_option options[] = {
	{ "false-alarms", OPTION_FALSE_ALARMS, "SHARE", 0,
	  "Flag this share of healthy windows, such as 0.001 or 0.1% (default: 1%)" },
	{ "window", 'w', "N", 0, "Judge N consecutive samples together (default: 4)" },
	{ "nu", OPTION_NU, "SHARE", 0, "The SVM's share of outliers (default: 5%)" },
	{ 0 },
};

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

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct training_settings *settings = state->input;
	switch (key) {
	case OPTION_FALSE_ALARMS:
		settings->false_alarms = parse_share(state, "--false-alarms", value);
		return 0;
	case OPTION_NU:
		settings->nu = parse_share(state, "--nu", value);
		return 0;
	case 'w':
		settings->window = option_count(state, "--window", value, 1, LONGEST_WINDOW);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp training_argp = { options, parse_option };

void training_warn(const struct model *model, const struct training_settings *settings,
		   const struct training_report *report)
{
	VEC_EACH(event, &model->left_out.events)
		notice("%s is left out: it was never counted, or the audit found it dead", *event);
	origin_warn_of_untrusted(&model->origin);
	if (model->false_alarms > settings->false_alarms)
		notice("%zu held-out windows can promise only %.2g%% false alarms, not "
		       "%g%%; record for longer",
		       report->held_out, 100 * model->false_alarms, 100 * settings->false_alarms);
	if (!report->held_out_runs)
		notice("the threshold rests on held-out stretches of the same runs; with three or "
		       "more runs it rests on whole ones, and holds better");
}
