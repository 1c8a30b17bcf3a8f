#include "guard/learn/pacing.h"

#define STEP_NS (5 * NS_PER_MS)
#define NEVER INT64_MAX
#define LONGEST_SETTLING_NS (30 * NS_PER_S)
// A few workers see only their share of the load, so they get longer to meet the rarer kinds.
#define FEW_WORKERS_NS (5 * NS_PER_S)

enum {
	ENOUGH_UNITS = 60,
	ENOUGH_UNITS_OF_FEW_WORKERS = 10 * ENOUGH_UNITS,
	NEWS_FUNCTIONS = 12, // Fewer new functions than this in a slice are no news.
	FEWEST_WAKES = 5,    // In a slice. An idle program's timers wake it too, but seldom.
	// A server that is starting polls its clients now and then, and answers only probes. One
	// that never blocks because it polls busily, or is saturated, does so far more often.
	MOST_START_UP_POLLS = 400,
};

static const struct pacing_settings supplied_load = {
	.is_attended = true,
	.idle_step_ns = STEP_NS,
	.shortest_trace_ns = 16 * SLICE_NS,
	.settle_ns = 8 * SLICE_NS,
	.fewest_units = ENOUGH_UNITS,
	.most_loaded_ns = NEVER,
	.most_busy_ns = NEVER,
	.fewest_timing_slices = 12,
	.most_timing_slices = UINT32_MAX,
};

// Tracing slows real clients. With the analysis, it is over within three seconds of steady load.
static const struct pacing_settings live_load = {
	.idle_step_ns = 10 * STEP_NS,
	.shortest_trace_ns = 9 * SLICE_NS,
	.fewest_units = ENOUGH_UNITS,
	.most_loaded_ns = 480 * SLICE_NS,
	.most_busy_ns = 9 * SLICE_NS,
	.fewest_timing_slices = 24,
	.most_timing_slices = 32,
};

struct pacing pacing_new(enum load_source source, int64_t trace_ns, int64_t now_ns)
{
	struct pacing_settings settings = source == LOAD_LIVE ? live_load : supplied_load;
	if (trace_ns) {
		settings.shortest_trace_ns = trace_ns;
		settings.settle_ns = 0;
		settings.fewest_units = 0;
	}
	return (struct pacing){ settings, .stepped_ns = now_ns };
}

int64_t pacing_step(struct pacing *pacing, const struct traces *traces, int64_t now_ns)
{
	uint64_t events = traces->request_count + traces->wake_count;
	bool is_busy = events != pacing->step_events;
	if (is_busy && pacing->had_load)
		pacing->busy_ns += MIN(now_ns - pacing->stepped_ns, 4 * STEP_NS);
	pacing->step_events = events;
	pacing->stepped_ns = now_ns;
	return is_busy || pacing->had_load ? STEP_NS : pacing->settings.idle_step_ns;
}

// A total falls when idle spans are dropped.
static uint64_t take_growth(uint64_t *before, uint64_t total)
{
	uint64_t growth = total - MIN(*before, total);
	*before = total;
	return growth;
}

bool pacing_end_traced_slice(struct pacing *pacing, const struct traces *traces, int64_t slice_ns,
			     bool counts_wakes)
{
	uint64_t requests = take_growth(&pacing->requests, traces->request_count);
	uint64_t early = take_growth(&pacing->early_requests, traces->early_request_count);
	uint64_t wakes = take_growth(&pacing->wakes, traces->wake_count);
	uint64_t spans = take_growth(&pacing->spans, traces->span_count);
	pacing->had_load = requests ? requests > early || spans > MOST_START_UP_POLLS
				    : counts_wakes && wakes >= FEWEST_WAKES;
	if (!pacing->had_load)
		return false;
	pacing->loaded_ns += slice_ns;
	if (take_growth(&pacing->functions, traces->functions.count) >= NEWS_FUNCTIONS)
		pacing->last_news_ns = pacing->loaded_ns;
	return true;
}

bool pacing_is_out_of_time(const struct pacing *pacing)
{
	return pacing->busy_ns >= pacing->settings.most_busy_ns ||
	       pacing->loaded_ns >= pacing->settings.most_loaded_ns;
}

bool pacing_take_attempt(struct pacing *pacing, bool is_full, uint64_t *fewest_units)
{
	*fewest_units = 0;
	if (pacing_is_out_of_time(pacing))
		return true;
	const struct pacing_settings *settings = &pacing->settings;
	int64_t loaded_ns = pacing->loaded_ns;
	int64_t settled_ns = MIN(pacing->last_news_ns + settings->settle_ns, LONGEST_SETTLING_NS);
	bool is_due = is_full || loaded_ns >= MAX(settings->shortest_trace_ns, settled_ns);
	if (!is_due || loaded_ns < pacing->next_attempt_ns)
		return false;
	pacing->next_attempt_ns = loaded_ns * 5 / 4; // Each analysis costs more than the last.
	bool wants_more = pacing->sees_few_workers && loaded_ns < FEW_WORKERS_NS;
	*fewest_units = wants_more ? ENOUGH_UNITS_OF_FEW_WORKERS : settings->fewest_units;
	return true;
}

bool pacing_end_timed_slice(struct pacing *pacing, bool knows_every_type)
{
	const struct pacing_settings *settings = &pacing->settings;
	return ++pacing->timed_slices >=
	       (knows_every_type ? settings->fewest_timing_slices : settings->most_timing_slices);
}
