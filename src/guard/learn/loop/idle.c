#include "guard/learn/loop/finder.h"

// A wait's callers that hold less than this share of the loop's work do nothing but wait.
#define WORKING_SHARE 0.2
// A poll on this share of the turns is the loop's own, wherever in the turn it comes.
#define LEAST_POLLING_SHARE 0.5
// The turn during which we attached lacks its outer frames, so its handler looks like one that does
// nothing but read. It is known by reading under this share of the requests.
#define STRAY_READ_SHARE 0.01

void idle_note(const struct finder *finder, uint32_t event, enum rejection rejection)
{
	uint32_t count = finder->stats->nodes[event].count;
	vec_push(&finder->loop->candidates, { AS_IDLE_WAIT, rejection, event, count, count });
}

// Describes a wait by its return addresses, up to the one that lies in `top`. False if that was out
// of reach, so that the rule may match other waits too.
static bool describe_wait(const struct finder *finder, uint32_t event, uint32_t top,
			  struct wait_rule *rule)
{
	enum { MOST_OFFSET = 1 << 19 };
	rule->call = node_call(&finder->nodes[event]);
	uint32_t offset = 0;
	for (const struct node *node = &finder->nodes[event];
	     rule->frame_count < MAX_WAIT_FRAMES && node->returns_to.module != NO_MODULE;
	     node = &finder->nodes[node->parent]) {
		rule->frames[rule->frame_count++] = (struct wait_frame){ node->returns_to, offset };
		if (node->parent <= top)
			return true;
		if (node->frame_varies || node->frame_size > MOST_OFFSET - offset)
			break;
		offset += node->frame_size;
	}
	return false;
}

// Returns `is_known`.
static bool add_rule(const struct finder *finder, uint32_t event, const struct wait_rule *rule,
		     bool is_known)
{
	if (is_known)
		loop_add_wait(finder->loop, rule);
	idle_note(finder, event, is_known ? REJECT_NONE : REJECT_UNKNOWN_CALLER);
	return is_known;
}

static void add_callers(const struct finder *finder, uint32_t event, uint32_t top, u32_vec *set)
{
	for (uint32_t node = finder->nodes[event].parent; node > top;
	     node = finder->nodes[node].parent)
		vec_push(set, finder->nodes[node].function);
}

static void add_waiting_code(const struct finder *finder, uint32_t event)
{
	uint32_t working = finder_heavy_caller(finder, event, WORKING_SHARE);
	add_callers(finder, event, MAX(working, finder->body), &finder->loop->waiting_code);
}

static void count_waits(struct loop *loop, const struct node_stats *seen)
{
	loop->waits_seen += seen->blocked;
	loop->waits_woken += seen->woken;
}

void idle_add(const struct finder *finder, uint32_t event, uint32_t top)
{
	const struct node_stats *seen = &finder->stats->nodes[event];
	struct wait_rule rule = { .starts_unit = true };
	describe_wait(finder, event, top, &rule);
	if (!(seen->outcomes & OUTCOME_TERMINAL))
		add_rule(finder, event, &rule, rule.frame_count);
	count_waits(finder->loop, seen);
	add_waiting_code(finder, event);
	add_callers(finder, event, finder->body, &finder->loop->open_code);
}

// A wait that comes before the turn has read its request, or before the loop has read any.
static bool comes_first(const struct finder *finder, uint32_t event)
{
	const struct node_stats *seen = &finder->stats->nodes[event];
	uint16_t body_depth = finder->nodes[finder->body].depth;
	if (!seen->is_wait || !finder_in_body(finder, event))
		return false;
	if (finder_passes_through(finder, event, finder->turn))
		return seen->fresh_depth <= body_depth + 1;
	if (finder_role(finder, event) == ROLE_POLL &&
	    seen->count >= LEAST_POLLING_SHARE * finder->turn->calls)
		return true;
	// Each pass through the body makes this call again, unlike one that was part of start-up.
	uint32_t branch = event;
	while (finder->nodes[branch].parent != finder->body)
		branch = finder->nodes[branch].parent;
	return finder->turn->reaches_request && seen->fresh_depth <= body_depth &&
	       finder->stats->sites[finder->nodes[branch].site].calls > 1;
}

// How deep the loop's working code goes on the way to the event.
static uint16_t working_depth(const struct finder *finder, uint32_t event)
{
	return finder->nodes[finder_heavy_caller(finder, event, WORKING_SHARE)].depth;
}

// Of the waits that come first, the idle ones leave the loop's working code soonest. The others
// lie within the work: a lock, a reply from a backend.
u32_vec idle_find(struct finder *finder)
{
	u32_vec idle = { 0 };
	AUTO_VEC u32_vec in_turn = { 0 };
	uint16_t soonest = UINT16_MAX;
	VEC_EACH(event, &finder->stats->touched_nodes) {
		const struct node_stats *seen = &finder->stats->nodes[*event];
		bool is_early = seen->entered < finder->turn->first_call;
		if (comes_first(finder, *event))
			vec_push(finder_passes_through(finder, *event, finder->turn) ? &in_turn
										     : &idle,
				 *event);
		else if (seen->is_wait)
			idle_note(finder, *event,
				  is_early ? REJECT_BEFORE_LOOP : REJECT_IN_REQUEST);
	}
	VEC_EACH(event, &in_turn)
		soonest = MIN(soonest, working_depth(finder, *event));
	VEC_EACH(event, &in_turn) {
		if (working_depth(finder, *event) == soonest)
			vec_push(&idle, *event);
		else
			idle_note(finder, *event, REJECT_IN_WORK);
	}
	VEC_EACH(event, &idle)
		if (finder->stats->nodes[*event].count >
		    finder->stats->nodes[finder->main_wait].count)
			finder->main_wait = *event;
	return idle;
}

void idle_add_client_waits(const struct finder *finder)
{
	VEC_EACH(event, &finder->stats->touched_nodes) {
		const struct node_stats *seen = &finder->stats->nodes[*event];
		struct wait_rule rule = { .starts_unit = true };
		if (seen->is_wait && seen->for_clients == seen->count &&
		    finder_in_body(finder, *event))
			add_rule(finder, *event, &rule,
				 describe_wait(finder, *event, finder->body, &rule));
	}
}

static void add_wait_after_loop(const struct finder *finder, uint32_t event)
{
	uint32_t shared = finder->body;
	while (!traces_is_under(finder->traces, event, shared))
		shared = finder->nodes[shared].parent;
	struct wait_rule rule = { .starts_unit = false };
	add_rule(finder, event, &rule, describe_wait(finder, event, shared, &rule));
}

void idle_add_other_waits(const struct finder *finder)
{
	VEC_EACH(event, &finder->stats->touched_nodes) {
		const struct node_stats *seen = &finder->stats->nodes[*event];
		bool is_stray = !finder->body &&
				seen->count < STRAY_READ_SHARE * finder->stats->request_count;
		if (seen->is_request && !is_stray &&
		    seen->fresh_depth <= finder->nodes[finder->body].depth + 1)
			add_waiting_code(finder, *event);
		if (seen->outcomes & OUTCOME_TERMINAL) {
			struct wait_rule rule = { CALL_read, .starts_unit = true,
						  .fd = (int32_t)(seen->outcomes >>
								  OUTCOME_FD_SHIFT) };
			finder->loop->reads_terminal = add_rule(finder, *event, &rule, true);
		} else if (seen->is_wait && finder->turn &&
			   seen->entered > finder->turn->first_call &&
			   !finder_in_body(finder, *event)) {
			add_wait_after_loop(finder, *event);
		}
	}
}
