#include "guard/learn/thread_loop.h"

// Shares of the loop's work. A wait's callers that hold less than the first are waiting code; the
// deepest that holds the second is the function that polls.
#define WORKING_SHARE 0.2
#define POLLER_SHARE 0.5

struct finder {
	const struct rhythm *rhythm;
	const struct node *nodes;
	struct loop *loop;
	const struct site_rhythm *turn; // The call that the loop makes on each turn.
	uint32_t body;			// The node that makes it.
	uint32_t main_wait;		// The most frequent idle wait, or 0.
};

#define EACH_SITE(site, finder)                                                                   \
	for (size_t i_ = 0; i_ < (finder)->rhythm->touched_sites.count; i_++)                     \
		for (const struct site_rhythm *(site) =                                           \
			     &(finder)->rhythm->sites[(finder)->rhythm->touched_sites.items[i_]]; \
		     (site); (site) = NULL)

static const struct node *node_of(const struct finder *finder, const struct site_rhythm *site)
{
	return &finder->nodes[site->node];
}

static bool passes_through(const struct finder *finder, uint32_t node,
			   const struct site_rhythm *site)
{
	const struct node *called = node_of(finder, site);
	while (finder->nodes[node].depth > called->depth)
		node = finder->nodes[node].parent;
	return finder->nodes[node].site == called->site;
}

// The calls beneath a caller of the event, but for those on the way to it. In a small program those
// are many, and would pass for work.
static uint64_t work_beside(const struct finder *finder, uint32_t event, uint32_t caller)
{
	uint64_t work = finder->rhythm->nodes[caller].weight;
	for (uint32_t node = event; node && node >= caller; node = finder->nodes[node].parent)
		work -= MIN(work, finder->rhythm->nodes[node].calls);
	return work;
}

// The deepest of the event's callers that holds at least this share of the loop's work.
static uint32_t last_heavy_caller(const struct finder *finder, uint32_t event, double share)
{
	double least = share * (double)work_beside(finder, event, finder->body);
	uint32_t node = finder->nodes[event].parent;
	while (node && (double)work_beside(finder, event, node) < least)
		node = finder->nodes[node].parent;
	return node;
}

// A site in a loop that is still turning near the end, and so is not part of start-up.
static bool could_turn(const struct finder *finder, const struct site_rhythm *site)
{
	// The runtime's readers hold no event loop. One seems to if its calls fell off a long span.
	uint32_t caller = node_of(finder, site)->parent;
	if (caller &&
	    catalog_is_runtime(finder->rhythm->traces->catalog, finder->nodes[caller].function))
		return false;
	bool is_steady = 2 * site->hits >= site->calls || site->callees == 1;
	return site->repeats && site->hits && is_steady &&
	       site->last_call >= finder->rhythm->last_quarter;
}

// Loops nest. Requests show how far in to go: a loop that takes none is part of some request, or
// of a program whose events all come as replies, and then only the outermost is sure.
static bool is_better_turn(const struct finder *finder, const struct site_rhythm *a,
			   const struct site_rhythm *b)
{
	const struct node *at_a = node_of(finder, a), *at_b = node_of(finder, b);
	if (a->reaches_request != b->reaches_request)
		return a->reaches_request;
	bool a_waits = finder->rhythm->nodes[at_a->parent].repeats_wait;
	if (a_waits != finder->rhythm->nodes[at_b->parent].repeats_wait)
		return a_waits;
	if (at_a->depth != at_b->depth)
		return (at_a->depth > at_b->depth) == a->reaches_request;
	// One function may hold a loop over connections, and within it a loop over their requests.
	if (a->reaches_request && (a->calls > 2 * b->calls || b->calls > 2 * a->calls))
		return a->calls > b->calls;
	return a->first_call < b->first_call;
}

static const struct site_rhythm *find_turn(const struct finder *finder)
{
	const struct site_rhythm *widest = NULL, *best = NULL;
	EACH_SITE(site, finder)
		if (could_turn(finder, site) && (!widest || site->covered > widest->covered))
			widest = site;
	if (!widest || 2 * widest->covered < finder->rhythm->length - widest->first_call)
		return NULL;
	EACH_SITE(site, finder)
		if (could_turn(finder, site) && 2 * site->covered > widest->covered &&
		    (!best || is_better_turn(finder, site, best)))
			best = site;
	return best;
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
	     rule->frame_count < MAX_WAIT_FRAMES && node->returns_to.module != UINT32_MAX;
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

static void add_waiting_code(const struct finder *finder, uint32_t event)
{
	uint32_t top = MAX(last_heavy_caller(finder, event, WORKING_SHARE), finder->body);
	for (uint32_t node = finder->nodes[event].parent; node > top;
	     node = finder->nodes[node].parent)
		vec_push(&finder->loop->waiting_code, finder->nodes[node].function);
}

static void add_idle_wait(struct finder *finder, uint32_t event, uint32_t top)
{
	const struct node_rhythm *seen = &finder->rhythm->nodes[event];
	struct wait_rule rule = { .starts_unit = true };
	describe_wait(finder, event, top, &rule);
	if (rule.frame_count && !(seen->outcomes & OUTCOME_TERMINAL))
		loop_add_wait(finder->loop, &rule);
	finder->loop->waits_seen += seen->count;
	finder->loop->waits_woken += seen->woken;
	add_waiting_code(finder, event);
	for (uint32_t node = finder->nodes[event].parent; node > finder->body;
	     node = finder->nodes[node].parent)
		vec_push(&finder->loop->open_code, finder->nodes[node].function);
}

// A wait that comes before the turn has read its request, or before the loop has read any.
static bool comes_first(const struct finder *finder, uint32_t event)
{
	const struct node_rhythm *seen = &finder->rhythm->nodes[event];
	uint16_t body_depth = finder->nodes[finder->body].depth;
	if (!seen->is_wait || !traces_is_under(finder->rhythm->traces, event, finder->body))
		return false;
	if (passes_through(finder, event, finder->turn))
		return seen->fresh_depth <= body_depth + 1;
	if (call_role(node_call(&finder->nodes[event])) == ROLE_POLL &&
	    2 * seen->count >= finder->turn->calls)
		return true;
	// Each pass through the body makes this call again, unlike one that was part of start-up.
	uint32_t branch = event;
	while (finder->nodes[branch].parent != finder->body)
		branch = finder->nodes[branch].parent;
	return finder->turn->reaches_request && seen->fresh_depth <= body_depth &&
	       finder->rhythm->sites[finder->nodes[branch].site].calls > 1;
}

// How deep the loop's working code goes on the way to the event.
static uint16_t working_depth(const struct finder *finder, uint32_t event)
{
	return finder->nodes[last_heavy_caller(finder, event, WORKING_SHARE)].depth;
}

// Of the waits that come first, the idle ones leave the loop's working code soonest. The others
// lie within the work: a lock, a reply from a backend.
static u32_vec find_idle_waits(struct finder *finder)
{
	u32_vec idle = { 0 };
	uint16_t soonest = UINT16_MAX;
	VEC_EACH(event, &finder->rhythm->touched_nodes) {
		if (!comes_first(finder, *event))
			continue;
		uint16_t depth = working_depth(finder, *event);
		if (!passes_through(finder, *event, finder->turn))
			vec_push(&idle, *event);
		else
			soonest = MIN(soonest, depth);
	}
	VEC_EACH(event, &finder->rhythm->touched_nodes)
		if (comes_first(finder, *event) && passes_through(finder, *event, finder->turn) &&
		    working_depth(finder, *event) == soonest)
			vec_push(&idle, *event);
	VEC_EACH(event, &idle)
		if (finder->rhythm->nodes[*event].count >
		    finder->rhythm->nodes[finder->main_wait].count)
			finder->main_wait = *event;
	return idle;
}

// Whatever waits for the user is idle, and so is whatever waits after the loop has returned.
static void add_other_waits(const struct finder *finder)
{
	VEC_EACH(event, &finder->rhythm->touched_nodes) {
		const struct node_rhythm *seen = &finder->rhythm->nodes[*event];
		// The turn during which we attached lacks its outer frames, so its handler looks
		// like one that does nothing but read.
		bool is_stray = !finder->body && 100 * seen->count < finder->rhythm->request_count;
		if (seen->is_request && !is_stray &&
		    seen->fresh_depth <= finder->nodes[finder->body].depth + 1)
			add_waiting_code(finder, *event);
		if (seen->outcomes & OUTCOME_TERMINAL) {
			int32_t fd = (int32_t)(seen->outcomes >> OUTCOME_FD_SHIFT);
			loop_add_wait(finder->loop, &(struct wait_rule){ .call = CALL_read,
									 .starts_unit = true,
									 .fd = fd });
			finder->loop->reads_terminal = true;
		} else if (seen->is_wait && finder->turn &&
			   seen->entered > finder->turn->first_call &&
			   !traces_is_under(finder->rhythm->traces, *event, finder->body)) {
			uint32_t shared = finder->body;
			while (!traces_is_under(finder->rhythm->traces, *event, shared))
				shared = finder->nodes[shared].parent;
			struct wait_rule rule = { .starts_unit = false };
			if (describe_wait(finder, *event, shared, &rule))
				loop_add_wait(finder->loop, &rule);
		}
	}
}

static void add_marker(struct finder *finder, const struct site_rhythm *site)
{
	const struct node *called = node_of(finder, site);
	if (node_is_event(called)) { // A read made by the loop itself: its return starts the unit.
		add_idle_wait(finder, site->node, called->parent);
		return;
	}
	VEC_EACH(index, &finder->rhythm->touched_nodes) {
		const struct node *node = &finder->nodes[*index];
		if (node->site == called->site && node->is_called && !node_is_event(node) &&
		    node->returns_to.module != UINT32_MAX)
			loop_add_marker(finder->loop, node->returns_to, node->function);
	}
}

// A loop that polls hands each ready descriptor to a handler, some way beneath the function that
// polls. With one client that call never repeats, and with one kind of client it has one callee.
static const struct site_rhythm *find_dispatch(const struct finder *finder, uint32_t poller)
{
	enum { DEEPEST = 4 };
	const struct site_rhythm *best = NULL;
	EACH_SITE(site, finder) {
		const struct node *node = node_of(finder, site);
		if (node->depth > finder->nodes[poller].depth + DEEPEST ||
		    10 * site->weight < work_beside(finder, finder->main_wait, finder->body) ||
		    site->reaches_request != finder->turn->reaches_request ||
		    !traces_is_under(finder->rhythm->traces, node->parent, poller) ||
		    passes_through(finder, finder->main_wait, site))
			continue;
		bool dispatches =
			site->callees > 1 ||
			catalog_is_indirect_call(finder->rhythm->traces->catalog,
						 node->returns_to) ||
			(site->repeats && site->reaches_request && node->parent != finder->body);
		if (dispatches && (!best || (site->weight > 2 * best->weight) ||
				   (2 * site->weight > best->weight &&
				    node->depth < node_of(finder, best)->depth)))
			best = site;
	}
	return best;
}

// The poller's other work, such as timers and deferred replies, must not count against a request.
// And the compiler may have made several copies of the call that dispatches.
static void add_dispatch_markers(struct finder *finder, uint32_t poller,
				 const struct site_rhythm *dispatch)
{
	enum { LEAST_WORK = 8 }; // Calls. Less is not worth a reading of the clock.
	const struct traces *traces = finder->rhythm->traces;
	add_marker(finder, dispatch);
	EACH_SITE(site, finder) {
		const struct node *node = node_of(finder, site);
		if (site->weight < (uint64_t)LEAST_WORK * site->calls || site->calls < 3 ||
		    node_is_event(node) || node->parent < finder->body)
			continue;
		bool is_pollers = traces_is_under(traces, poller, node->parent);
		bool is_copy = node->parent == node_of(finder, dispatch)->parent &&
			       catalog_is_indirect_call(traces->catalog, node->returns_to);
		if ((is_pollers || is_copy) && !passes_through(finder, finder->main_wait, site) &&
		    !passes_through(finder, dispatch->node, site))
			add_marker(finder, site);
	}
}

// A handler may serve several requests before it returns. Then the call that reads each is a
// marker too; a call that repeats with little done in between only reads one request in pieces.
static void add_inner_marker(struct finder *finder, const struct site_rhythm *outer)
{
	uint64_t request_size = finder->turn->covered / MAX(finder->rhythm->request_count, 1);
	const struct site_rhythm *best = NULL;
	EACH_SITE(site, finder) {
		const struct node *node = node_of(finder, site);
		if (!site->reaches_request || site->repeats < 3 || site->callees != 1 ||
		    node_is_event(node) || 2 * site->covered < request_size * site->repeats ||
		    node->depth <= node_of(finder, outer)->depth ||
		    !passes_through(finder, site->node, outer))
			continue;
		if (!best || node->depth > node_of(finder, best)->depth ||
		    (node->depth == node_of(finder, best)->depth &&
		     site->first_call < best->first_call))
			best = site;
	}
	if (best)
		add_marker(finder, best);
}

// Then whatever the loop's function waits for afterwards, such as the next connection, is idle even
// if training never saw it. The turn must be large, or a few calls beside it could be the work.
static bool turn_holds_all_work(const struct finder *finder)
{
	enum { LEAST_TURN = 200 };
	uint64_t beside = 0;
	EACH_SITE(site, finder)
		if (site != finder->turn && node_of(finder, site)->parent == finder->body &&
		    2 * site->calls >= finder->turn->calls)
			beside += site->weight;
	return finder->turn->weight >= (uint64_t)LEAST_TURN * finder->turn->calls &&
	       30 * beside < finder->turn->weight;
}

static void describe_loop(struct finder *finder)
{
	const struct node_rhythm *seen = finder->rhythm->nodes;
	AUTO_VEC u32_vec idle = find_idle_waits(finder);
	// A terminal is one source, and has no descriptors to dispatch among.
	bool polls = finder->main_wait && !(seen[finder->main_wait].outcomes & OUTCOME_TERMINAL) &&
		     call_role(node_call(&finder->nodes[finder->main_wait])) == ROLE_POLL;
	uint32_t poller = 0;
	const struct site_rhythm *dispatch = NULL;
	if (polls) {
		poller = MAX(last_heavy_caller(finder, finder->main_wait, POLLER_SHARE),
			     finder->body);
		dispatch = find_dispatch(finder, poller);
	}
	VEC_EACH(event, &idle) {
		if (dispatch && 20 * seen[*event].count < seen[finder->main_wait].count)
			continue;
		// Described only up to the poller, a wait is also known in a dialog's nested loop.
		bool is_pollers =
			dispatch && traces_is_under(finder->rhythm->traces, *event, poller);
		add_idle_wait(finder, *event, is_pollers ? poller : finder->body);
	}
	if (dispatch)
		add_dispatch_markers(finder, poller, dispatch);
	else
		add_marker(finder, finder->turn);
	add_inner_marker(finder, dispatch ? dispatch : finder->turn);
	finder->loop->rule.starts_at_wait =
		dispatch && (seen[finder->main_wait].outcomes & OUTCOME_MAY_BLOCK);
	finder->loop->rule.is_contained =
		!dispatch && finder->loop->markers.count == 1 && turn_holds_all_work(finder);
	finder->loop->takes_requests = finder->turn->reaches_request;
	finder->loop->turns = finder->turn->calls;
}

// An interpreter calls itself, and makes its other calls from a great many sites.
static bool is_interpreter(const struct finder *finder, uint32_t function)
{
	enum { FEWEST_SITES = 48 };
	AUTO_VEC u64_vec sites = { 0 };
	bool recurs = false;
	VEC_EACH(index, &finder->rhythm->touched_nodes) {
		const struct node *node = &finder->nodes[*index];
		if (finder->nodes[node->parent].function == function)
			vec_push(&sites, location_key(node->returns_to));
		for (uint32_t above = node->parent; node->function == function && above && !recurs;
		     above = finder->nodes[above].parent)
			recurs = finder->nodes[above].function == function;
	}
	u64_vec_make_set(&sites);
	return recurs && sites.count >= FEWEST_SITES;
}

// Its turns are instructions, and its native frames do not tell one caller from another. So there
// is no marker, and every wait is idle, whoever asked for it. The exceptions are replies, and
// condition variables, on which threads queue for the interpreter itself.
static void describe_interpreter(struct finder *finder)
{
	VEC_EACH(event, &finder->rhythm->touched_nodes) {
		const struct node_rhythm *seen = &finder->rhythm->nodes[*event];
		enum libc_call call = node_call(&finder->nodes[*event]);
		if (!seen->is_wait || (call_role(call) == ROLE_INPUT && !seen->is_request) ||
		    call_waits_for_condition(call))
			continue;
		struct wait_rule rule = { .starts_unit = true };
		if (!describe_wait(finder, *event, finder->nodes[*event].parent, &rule))
			continue;
		loop_add_wait(finder->loop, &rule);
		finder->loop->turns += seen->count;
		finder->loop->waits_seen += seen->count;
		finder->loop->waits_woken += seen->woken;
	}
	finder->loop->is_interpreter = true;
	finder->loop->takes_requests = finder->rhythm->request_count;
}

// A new thread's unit starts with its function; a forked child's, when it has read its request.
static bool describe_one_shot(struct finder *finder, const struct stream *stream)
{
	const struct rhythm *rhythm = finder->rhythm;
	if (!rhythm->touched_nodes.count || (stream->is_main && !rhythm->request_count))
		return false;
	VEC_EACH(node, &rhythm->touched_nodes)
		if (finder->nodes[*node].depth == 1 && !node_is_event(&finder->nodes[*node]) &&
		    (!finder->body ||
		     rhythm->nodes[*node].weight > rhythm->nodes[finder->body].weight))
			finder->body = *node;
	if (!finder->body)
		return false;
	VEC_EACH(event, &rhythm->touched_nodes) {
		const struct node_rhythm *seen = &rhythm->nodes[*event];
		bool polls =
			seen->count && call_role(node_call(&finder->nodes[*event])) == ROLE_POLL;
		if (rhythm->request_count && seen->fresh_depth == 1 && (seen->is_request || polls))
			add_idle_wait(finder, *event, finder->body);
	}
	if (!stream->is_main)
		add_marker(finder, &rhythm->sites[finder->nodes[finder->body].site]);
	finder->loop->rule.one_shot = true;
	finder->loop->takes_requests = rhythm->request_count;
	finder->loop->turns = 1;
	return true;
}

// The body's node will not do if the loop's own function could not be traced. But where the loop
// reads through the runtime's streams, the return address lies in those, and the node must do.
static uint32_t find_loop_function(const struct finder *finder)
{
	const struct catalog *catalog = finder->rhythm->traces->catalog;
	uint32_t caller = catalog_caller(catalog, node_of(finder, finder->turn)->returns_to);
	return finder->body && caller != NO_FUNCTION && catalog_is_runtime(catalog, caller)
		       ? finder->nodes[finder->body].function
		       : caller;
}

bool thread_loop_find(const struct rhythm *rhythm, const struct stream *stream, struct loop *out)
{
	*out = (struct loop){ .executable = stream->executable, .calls = rhythm->length };
	struct finder finder = { .rhythm = rhythm,
				 .nodes = rhythm->traces->nodes.items,
				 .loop = out };
	finder.turn = find_turn(&finder);
	if (finder.turn) {
		finder.body = node_of(&finder, finder.turn)->parent;
		out->function = find_loop_function(&finder);
		out->calls = finder.turn->covered;
		if (is_interpreter(&finder, out->function))
			describe_interpreter(&finder);
		else
			describe_loop(&finder);
	} else if ((vec_last(&stream->spans)->outcome & OUTCOME_ENDED) &&
		   describe_one_shot(&finder, stream)) {
		out->function = finder.nodes[finder.body].function;
	} else {
		return false;
	}
	add_other_waits(&finder);
	u32_vec_make_set(&out->waiting_code);
	u32_vec_make_set(&out->open_code);
	return true;
}
