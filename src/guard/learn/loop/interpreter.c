#include "binary/elf/system.h"
#include "guard/learn/loop/finder.h"

enum { FEWEST_INTERPRETER_SITES = 48 };

// An interpreter calls itself, and makes its other calls from a great many sites.
static bool looks_like_interpreter(const struct finder *finder, uint32_t function)
{
	AUTO_VEC u64_vec sites = { 0 };
	bool recurs = false;
	VEC_EACH(index, &finder->stats->touched_nodes) {
		const struct node *node = &finder->nodes[*index];
		if (finder->nodes[node->parent].function == function)
			vec_push(&sites, location_key(node->returns_to));
		for (uint32_t above = node->parent; node->function == function && above && !recurs;
		     above = finder->nodes[above].parent)
			recurs = finder->nodes[above].function == function;
	}
	u64_vec_make_set(&sites);
	return recurs && sites.count >= FEWEST_INTERPRETER_SITES;
}

// Without it in the traces, every thread seems to have been started by code in no module.
static bool has_libc(const struct catalog *catalog)
{
	VEC_EACH(module, &catalog->modules)
		if (system_is_libc(module->image->path))
			return true;
	return false;
}

// Whether a known interpreter made the call or one above it, or code that was compiled at run time.
static bool is_under_runtime(const struct finder *finder, uint32_t node)
{
	const struct catalog *catalog = finder->traces->catalog;
	for (; node; node = finder->nodes[node].parent) {
		uint32_t module = finder->nodes[node].returns_to.module;
		if (module == NO_MODULE ? has_libc(catalog)
					: catalog->modules.items[module].is_interpreter)
			return true;
	}
	return false;
}

static bool turn_is_interpreted(const struct finder *finder)
{
	const struct site_stats *turn = finder->turn;
	uint32_t body = turn ? finder_node(finder, turn)->parent : 0;
	return body && looks_like_interpreter(finder, finder->nodes[body].function);
}

// As when a web server has one built in, and reads the requests for it.
static bool interpreter_does_most(const struct finder *finder)
{
	const struct catalog *catalog = finder->traces->catalog;
	uint64_t calls = 0;
	VEC_EACH(index, &finder->stats->touched_nodes) {
		uint32_t module = finder->nodes[*index].returns_to.module;
		if (module != NO_MODULE && catalog->modules.items[module].is_interpreter)
			calls += finder->stats->nodes[*index].calls;
	}
	return 2 * calls > finder->stats->length;
}

bool interpreter_describe(const struct finder *finder)
{
	bool runs_scripts =
		finder->traces->catalog->modules.items[finder->loop->executable].runs_scripts;
	uint64_t events = 0, woken = 0, reads = 0, interpreted_reads = 0;
	VEC_EACH(event, &finder->stats->touched_nodes) {
		const struct node_stats *seen = &finder->stats->nodes[*event];
		events += seen->count;
		woken += seen->woken;
		if (seen->is_request && (seen->outcomes & (OUTCOME_CLIENT | OUTCOME_TERMINAL))) {
			reads += seen->woken;
			interpreted_reads += is_under_runtime(finder, *event) ? seen->woken : 0;
		}
	}
	struct loop *loop = finder->loop;
	loop->client_reads = reads;
	bool is_known = reads ? runs_scripts || 2 * interpreted_reads > reads ||
					interpreter_does_most(finder)
			      : finder->turn && (runs_scripts ||
						 is_under_runtime(finder, finder->turn->node));
	if (!is_known && !turn_is_interpreted(finder))
		return false;
	loop->candidates.count = 0;
	if (finder->turn)
		finder_note(finder, finder->turn, AS_MARKER, REJECT_INTERPRETER);
	loop->profile.rule = (struct loop_rule){ .follows_requests = true, .has_clients = reads };
	loop->takes_requests = reads;
	loop->turns = reads ?: events;
	loop->waits_seen = events;
	loop->waits_woken = woken;
	return true;
}
