// Chrome's trace events, which Perfetto opens. An incident is a slice on its thread's track, and
// its call tree is laid out beneath it like a flame graph.
#include "base/json.h"
#include "report/format.h"
#include "report/input/filter.h"
#include "report/words.h"

// Linux gives out no ID this high.
enum { FIRST_MADE_UP_ID = 1 << 22, MOST_LANES_TRIED = 16 };

// Slices on one track must nest or keep apart, so a thread whose incidents overlap gets several.
struct track {
	uint32_t tid;
	int64_t from_us, to_us; // Covers all its slices.
};

struct trace {
	FILE *out;
	bool has_events;
	VEC(struct track) tracks;
	struct map track_of_lane, pid_of_process, used_pids, used_tids;
	uint32_t made_up_ids;
};

// Times are whole microseconds: readers hold them as doubles, and rounding would break the nesting.
struct slice {
	uint32_t pid, tid;
	int64_t start_us, length_us;
};

static void start(struct report *report)
{
	report->state = xcopy(&(struct trace){ report->out }, sizeof(struct trace));
	fputs("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", report->out);
}

static void put_event(struct trace *trace, json_t *event)
{
	fputs(trace->has_events ? ",\n" : "\n", trace->out);
	json_dumpf(event, trace->out, JSON_COMPACT | JSON_DIGITS);
	json_decref(event);
	trace->has_events = true;
}

static void put_name(struct trace *trace, const char *kind, uint32_t pid, uint32_t tid,
		     const char *name)
{
	put_event(trace, json_pack("{ss ss si si s{so}}", "ph", "M", "name", kind, "pid", pid,
				   "tid", tid, "args", "name", json_text(name)));
}

static void put_slice(struct trace *trace, struct slice slice, const char *category,
		      const char *name, json_t *arguments)
{
	put_event(trace, json_pack("{ss ss so si si sI sI so}", "ph", "X", "cat", category, "name",
				   json_text(name), "pid", slice.pid, "tid", slice.tid, "ts",
				   (json_int_t)slice.start_us, "dur", (json_int_t)slice.length_us,
				   "args", arguments));
}

// The real ID, unless another host or run has brought the same.
static uint32_t unique_id(struct trace *trace, struct map *used, int32_t id)
{
	bool is_free = id > 0 && id < FIRST_MADE_UP_ID && !(*map_at(used, id))++;
	return is_free ? (uint32_t)id : FIRST_MADE_UP_ID + trace->made_up_ids++;
}

static uint32_t pid_for(struct trace *trace, const struct run_origin *origin,
			const struct incident *it)
{
	uint64_t *pid =
		map_at(&trace->pid_of_process,
		       hash_mix(hash_mix(hash_mix(1, origin->host_number), it->run), it->pid));
	if (!*pid) {
		*pid = unique_id(trace, &trace->used_pids, it->pid);
		AUTO_FREE char *name = xasprintf("%s on %s", text_base_name(origin->program ?: "?"),
						 origin->host ?: origin->store);
		put_name(trace, "process_name", *pid, 0, name);
	}
	return *pid;
}

static uint32_t tid_for(struct trace *trace, struct slice slice, const struct incident *it)
{
	int64_t end_us = slice.start_us + slice.length_us;
	uint64_t *number = NULL;
	for (unsigned lane = 0; lane < MOST_LANES_TRIED && (!number || *number); lane++) {
		number = map_at(&trace->track_of_lane,
				hash_mix(hash_mix(hash_mix(1, slice.pid), it->tid), lane));
		struct track *track = *number ? &trace->tracks.items[*number - 1] : NULL;
		if (track && (slice.start_us >= track->to_us || end_us <= track->from_us)) {
			track->from_us = MIN(track->from_us, slice.start_us);
			track->to_us = MAX(track->to_us, end_us);
			return track->tid;
		}
	}
	uint32_t tid = unique_id(trace, &trace->used_tids, it->tid);
	vec_push(&trace->tracks, { tid, slice.start_us, end_us });
	*number = trace->tracks.count;
	put_name(trace, "thread_name", slice.pid, tid, it->thread ?: "thread");
	return tid;
}

static json_t *arguments_of(const struct report *report, const struct incident *it)
{
	AUTO_FREE char *overrun = words_overrun(it), *cause = words_cause(it),
		       *summary = xasprintf("%s, %s", overrun, cause);
	AUTO_FREE char *culprit = incident_culprit_label(it);
	return json_pack("{so sI so so si si ss so so so sb}", "summary", json_text(summary), "id",
			 (json_int_t)it->id, "store", json_text(report->origin.store), "host",
			 json_text(report->origin.host), "pid", it->pid, "tid", it->tid, "cause",
			 cause_name(it->cause), "culprit", json_text(culprit), "elapsed_ms",
			 json_ms(it->elapsed_ns), "threshold_ms", json_ms(it->threshold_ns),
			 "finished", it->finished);
}

static void put_tree(struct trace *trace, struct slice whole, const struct call_tree *tree)
{
	struct room {
		int64_t next_us, end_us;
	};
	AUTO_FREE int64_t *totals = call_tree_totals(tree);
	// The first is the incident's, and a frame's is one further on than the frame.
	AUTO_FREE struct room *rooms = xcalloc(tree->frames.count + 1, sizeof(*rooms));
	rooms[0] = (struct room){ whole.start_us, whole.start_us + whole.length_us };
	for (size_t i = 0; i < tree->frames.count; i++) {
		struct room *caller = &rooms[tree->frames.items[i].parent + 1];
		struct slice slice = { whole.pid, whole.tid, caller->next_us,
				       MIN(totals[i] / NS_PER_US,
					   caller->end_us - caller->next_us) };
		caller->next_us += slice.length_us;
		rooms[i + 1] = (struct room){ slice.start_us, caller->next_us };
		if (!slice.length_us)
			continue;
		AUTO_FREE char *label = call_tree_label(tree, (int32_t)i);
		put_slice(trace, slice, "frame", label, json_object());
	}
}

static void add(struct report *report, struct incident **incident)
{
	struct trace *trace = report->state;
	const struct incident *it = *incident;
	struct slice slice = { pid_for(trace, &report->origin, it), 0, it->time_ns / NS_PER_US,
			       it->elapsed_ns / NS_PER_US };
	slice.tid = tid_for(trace, slice, it);
	put_slice(trace, slice, "incident", filter_type_of(it), arguments_of(report, it));
	put_tree(trace, slice, &it->tree);
}

static void finish(struct report *report)
{
	AUTO_FREE struct trace *trace = report->state;
	fputs("\n]}\n", report->out);
	vec_free(&trace->tracks);
	map_free(&trace->track_of_lane);
	map_free(&trace->pid_of_process);
	map_free(&trace->used_pids);
	map_free(&trace->used_tids);
}

const struct format trace_format = {
	.name = "trace", .start = start, .add = add, .finish = finish
};
