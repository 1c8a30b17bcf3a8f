// A unit that overran its threshold, with its evidence. A negative time is unknown.
#pragma once
#include "abi/identity.h"
#include "pmu/count.h"

#define NO_FRAME (-1)
#define NO_LINE (-1)
#define REPLY_NAME "(reply)" // The type of a request that spanned turns.

// Identity and offsets are kept so that frames can be named later, on a machine with debug files.
struct frame_module {
	char *path;
	struct module_id id;
};

// One physical frame, in the context of its callers. A parent comes before its children.
struct frame {
	int32_t parent;
	uint32_t module;
	uint64_t function; // Its start, as a link-time address.
	uint64_t address;  // Where in it the first sample was; for a caller, within the call.
	char *name;	   // NULL if it has none.
	int64_t self_ns;
	uint32_t samples; // Those that ended here.
	int32_t line;	  // 0 for a native frame, and NO_LINE for a script's that has none.
	uint32_t visits;  // It was called at least this often. Not stored.
};

struct call_tree {
	VEC(struct frame_module) modules;
	VEC(struct frame) frames;
};

bool frame_is_script(const struct frame *frame); // Even where its line was not kept.
void call_tree_free(struct call_tree *tree);
char *call_tree_label(const struct call_tree *tree, int32_t frame); // FILE!name, the caller's.
char *call_tree_short_label(const struct call_tree *tree, int32_t frame); // The name, if any.
// The time in each frame and all beneath it. The result is the caller's.
int64_t *call_tree_totals(const struct call_tree *tree);

#define CAUSES(X)                 \
	X(UNKNOWN, "unknown")     \
	X(ON_CPU, "on-cpu")       \
	X(BLOCKED, "blocked")     \
	X(PAGING, "paging")       \
	X(PREEMPTED, "preempted") \
	X(STOPPED, "stopped")

enum cause {
#define X(id, name) CAUSE_##id,
	CAUSES(X)
#undef X
		CAUSE_COUNT
};

const char *cause_name(enum cause cause);
// It is the machine's doing, so the stack shows only where the unit happened to be.
bool cause_is_excused(enum cause cause);

struct other_thread {
	int32_t tid;
	char *name;
	int32_t leaf;
};

// What a client asked.
struct request {
	char *verb; // NULL if none is known. Of several that came together, a list.
	char *line; // Its shape or its text, if the user asked for that.
};

struct request request_copy(const struct request *request);
void request_clear(struct request *request);
const char *request_fullest(const struct request *request); // Or NULL.
bool verb_is_known(const char *verb);			    // Not NULL, nor a reason in brackets.
// A type's name without the "VERB:" that it has if training showed one.
const char *type_without_verb(const char *name);

// What a blocked unit waited for, or the last of a chain of such.
struct holder {
	int32_t pid; // 0 if none is known.
	int32_t tid; // 0 if only the process is.
	char *program, *thread;
	char *peer;	 // Its own client.
	char *evidence;	 // How we know.
	int64_t time_ns; // When it was seen to hold, since 1970.
	int32_t leaf;
	struct request request; // Its latest.
	int32_t culprit; // In a script, the application's own frame on that stack; or NO_FRAME.
};

struct holder holder_copy(const struct holder *holder);
void holder_clear(struct holder *holder);

struct child {
	int32_t pid;
	char *program;
};

// The string constants that a frame with no name refers to.
struct hint {
	int32_t frame;
	string_vec strings;
};

// The units of one type in a backlog.
struct queued {
	char *type; // NULL for those that fit none.
	uint32_t count;
	int64_t total_ns;
};

struct incident {
	int64_t id, run;
	int64_t time_ns; // Since 1970.
	int32_t pid, tid;
	char *thread;
	char *peer; // Of the connection that the request came from.
	struct request request;
	char *type;    // NULL where the unit fits none.
	uint64_t kind; // The hash of its request's shape, if a kind's threshold judged it; or 0.
	int64_t usual_ns, threshold_ns, elapsed_ns;
	bool finished, new_path;
	// Known only for a request that spanned turns: the time in which its thread served others.
	int64_t queued_ns;
	// A backlog is many units, none of them slow, that kept a loop from its wait.
	bool is_backlog;
	VEC(struct queued) queued; // The costliest first.

	enum cause cause;
	int64_t split_ns[CAUSE_COUNT]; // The time that went to each cause.
	char *blocked_in, *blocked_on, *wait_channel, *kernel_stack;
	char *runtime_wait; // Such as "the GIL", if it waited for its language's runtime.
	bool is_bystander;  // That wait held up every thread, so its culprit only happened to be
			    // there.
	struct holder holder;
	char *no_holder; // What would have shown one, or NULL.
	VEC(struct child) children;
	string_vec files; // That it read or wrote while it ran, the most often seen first.

	// For as long as the thread was inspected, which is its elapsed_s.
	struct count_block counters;

	// Frames without time belong to the holder and the other threads.
	struct call_tree tree;
	int32_t leaf, culprit;	// The end of the most typical stack, and one of its frames.
	int64_t first_stack_ns; // How long after the threshold the first stack was taken.
	char *no_stack;		// Why there is none.
	VEC(struct other_thread) others;
	VEC(struct hint) hints; // The culprit's first.
};

struct incident *incident_new(void);
void incident_free(struct incident *incident); // Accepts NULL.
DEFINE_AUTO(struct incident *, incident_free)
bool incident_spans_turns(const struct incident *incident); // It is of a request, not of a unit.
bool incident_blames_culprit(const struct incident *incident);
char *incident_culprit_label(const struct incident *incident); // The caller's, or NULL.
