#include "model/incident.h"

#include "base/text.h"
#include "binary/unwind/unwind.h"

#include <ctype.h>
#include <inttypes.h>

bool frame_is_script(const struct frame *frame)
{
	return frame->name && frame->function == script_function_key(frame->name);
}

void call_tree_free(struct call_tree *tree)
{
	VEC_EACH(module, &tree->modules)
		free(module->path);
	VEC_EACH(frame, &tree->frames)
		free(frame->name);
	vec_free(&tree->modules);
	vec_free(&tree->frames);
}

char *call_tree_label(const struct call_tree *tree, int32_t index)
{
	const struct frame *frame = &tree->frames.items[index];
	AUTO_FREE char *file =
		text_printable(text_base_name(tree->modules.items[frame->module].path));
	return frame->name ? xasprintf("%s!%s", file, frame->name)
			   : xasprintf("%s!0x%" PRIx64, file, frame->function);
}

char *call_tree_short_label(const struct call_tree *tree, int32_t index)
{
	return xstrdup(tree->frames.items[index].name) ?: call_tree_label(tree, index);
}

int64_t *call_tree_totals(const struct call_tree *tree)
{
	int64_t *totals = xcalloc(tree->frames.count, sizeof(*totals));
	for (size_t i = tree->frames.count; i--;) {
		const struct frame *frame = &tree->frames.items[i];
		totals[i] += frame->self_ns;
		if (frame->parent != NO_FRAME)
			totals[frame->parent] += totals[i];
	}
	return totals;
}

const char *cause_name(enum cause cause)
{
#define X(id, name) name,
	static const char *const names[] = { CAUSES(X) };
#undef X
	return names[cause];
}

bool cause_is_excused(enum cause cause)
{
	return cause == CAUSE_PREEMPTED || cause == CAUSE_STOPPED;
}

struct request request_copy(const struct request *request)
{
	return (struct request){ xstrdup(request->verb), xstrdup(request->line) };
}

void request_clear(struct request *request)
{
	free(take(&request->verb));
	free(take(&request->line));
}

const char *request_fullest(const struct request *request)
{
	return request->line ?: request->verb;
}

bool verb_is_known(const char *verb)
{
	return verb && verb[0] != '(';
}

const char *type_without_verb(const char *name)
{
	const char *end = name;
	while (isalpha((uint8_t)*end) || (*end && strchr("._-", *end)))
		end++;
	return end > name && end[0] == ':' && end[1] != ':' ? end + 1 : name;
}

struct holder holder_copy(const struct holder *holder)
{
	struct holder copy = *holder;
	copy.program = xstrdup(holder->program);
	copy.thread = xstrdup(holder->thread);
	copy.peer = xstrdup(holder->peer);
	copy.evidence = xstrdup(holder->evidence);
	copy.request = request_copy(&holder->request);
	return copy;
}

void holder_clear(struct holder *holder)
{
	free(holder->program);
	free(holder->thread);
	free(holder->peer);
	free(holder->evidence);
	request_clear(&holder->request);
	*holder = (struct holder){ .leaf = NO_FRAME, .culprit = NO_FRAME };
}

struct incident *incident_new(void)
{
	struct incident *incident = xcalloc(1, sizeof(*incident));
	incident->leaf = incident->culprit = incident->holder.leaf = incident->holder.culprit =
		NO_FRAME;
	incident->counters = count_block_new();
	incident->usual_ns = incident->first_stack_ns = incident->queued_ns = -1;
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		incident->split_ns[cause] = -1;
	return incident;
}

void incident_free(struct incident *incident)
{
	if (!incident)
		return;
	char *texts[] = { incident->thread,	  incident->peer,	incident->type,
			  incident->blocked_in,	  incident->blocked_on, incident->wait_channel,
			  incident->kernel_stack, incident->no_stack,	incident->no_holder,
			  incident->runtime_wait };
	for (size_t i = 0; i < LENGTH(texts); i++)
		free(texts[i]);
	VEC_EACH(other, &incident->others)
		free(other->name);
	vec_free(&incident->others);
	request_clear(&incident->request);
	holder_clear(&incident->holder);
	VEC_EACH(child, &incident->children)
		free(child->program);
	vec_free(&incident->children);
	strings_free(&incident->files);
	VEC_EACH(hint, &incident->hints)
		strings_free(&hint->strings);
	vec_free(&incident->hints);
	VEC_EACH(queued, &incident->queued)
		free(queued->type);
	vec_free(&incident->queued);
	count_block_clear(&incident->counters);
	call_tree_free(&incident->tree);
	free(incident);
}

bool incident_spans_turns(const struct incident *incident)
{
	return incident->queued_ns >= 0;
}

bool incident_blames_culprit(const struct incident *incident)
{
	return incident->culprit != NO_FRAME && !cause_is_excused(incident->cause) &&
	       !incident->is_bystander;
}

char *incident_culprit_label(const struct incident *incident)
{
	if (incident->culprit == NO_FRAME)
		return NULL;
	return call_tree_label(&incident->tree, incident->culprit);
}
