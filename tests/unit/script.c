#include "script.h"

enum { BIAS = 0x10000000, DIRECT_SITES = 64, FIRST_EVENT_SITE = 32, SPAN_TICKS = 1000 };

static void put(struct script *script, uint32_t tag, uint64_t value, uint32_t extra)
{
	trace_reader_feed(script->thread->reader, &(struct trace_record){ value, extra, tag }, 1);
}

static void put_frames(struct script *script, enum trace_tag part, bool follows_gap)
{
	put(script, part, 0, follows_gap);
	const struct script_thread *thread = script->thread;
	trace_reader_feed(thread->reader, thread->frames + thread->unseen_depth,
			  thread->depth - thread->unseen_depth);
}

static void open_span(struct script *script, bool follows_gap)
{
	put_frames(script, TAG_OPEN, follows_gap);
	put(script, TAG_RESUME, 0, 0);
}

void script_switch(struct script *script, unsigned thread, pid_t pid)
{
	script->thread = &script->threads[thread];
	if (script->thread->reader)
		return;
	script->thread->reader = trace_reader_new(&script->traces, pid, (pid_t)thread + 1);
	put(script, TAG_MODULE, BIAS, 0);
	open_span(script, false);
}

struct script *script_new(void)
{
	struct script *script = xcalloc(1, sizeof(*script));
	struct image *image = NULL;
	assert_succeeds(image_open(CALLERS, &image));
	free(catalog_add(&script->catalog, image));
	traces_init(&script->traces, &script->catalog);
	script_switch(script, 0, 1);
	return script;
}

void script_free(struct script *script)
{
	for (size_t i = 0; i < LENGTH(script->threads); i++)
		trace_reader_free(script->threads[i].reader);
	traces_free(&script->traces);
	catalog_free(&script->catalog);
	free(script);
}

static struct trace_record call_from(struct script *script, uint32_t tag, unsigned site,
				     bool is_indirect)
{
	const struct script_thread *thread = script->thread;
	struct trace_record record = { .extra = -64U * (thread->depth + 1), .tag = tag };
	if (!thread->depth)
		return record;
	uint32_t caller =
		catalog_start(&script->catalog, thread->frames[thread->depth - 1].tag).address;
	record.value = BIAS + caller + 5 +
		       (is_indirect ? 5 * DIRECT_SITES + 7 * (site + 1) : 5 * (site + 1));
	return record;
}

static void play_event(struct script *script, char *word)
{
	static const char letters[] = "bwiotpec";
	static const uint32_t bits[] = { OUTCOME_MAY_BLOCK, OUTCOME_WOKEN,
					 OUTCOME_GOT_INPUT, OUTCOME_OWN_FD,
					 OUTCOME_TERMINAL,  1 << OUTCOME_PIPES_SHIFT,
					 OUTCOME_ENDED,	    OUTCOME_CLIENT };
	enum libc_call call = call_by_name(strsep(&word, ":"));
	require(call < CALL_COUNT);
	uint32_t outcome = 0;
	for (; word && *word; word++)
		outcome |= bits[strcspn(letters, (char[]){ *word, '\0' }) % LENGTH(bits)];
	struct trace_record event =
		call_from(script, TAG_EVENT + call, FIRST_EVENT_SITE + call % 32, false);
	put_frames(script, TAG_CLOSE, false);
	trace_reader_feed(script->thread->reader, &event, 1);
	put(script, TAG_OUTCOME, SPAN_TICKS, outcome);
	open_span(script, false);
}

static void play_call(struct script *script, char *word)
{
	struct script_thread *thread = script->thread;
	bool is_unseen = *word == '?', is_in_gap = *word == '~';
	word += is_unseen || is_in_gap;
	bool is_indirect = *word == '*', stays_open = strchr(word, '(');
	const char *at = strchr(word, '@');
	AUTO_FREE char *name = strndup(word + is_indirect, strcspn(word + is_indirect, "@("));
	uint32_t function = catalog_lookup(&script->catalog, 0, name);
	require(function != NO_FUNCTION && thread->depth < LENGTH(thread->frames));
	unsigned site = at ? strtoul(at + 1, NULL, 10) : is_indirect ? 0 : function;
	thread->frames[thread->depth] = call_from(script, function, site, is_indirect);
	trace_reader_feed(thread->reader, &thread->frames[thread->depth], !is_unseen);
	thread->unseen_depth += is_unseen;
	thread->depth += stays_open;
	if (is_in_gap)
		open_span(script, true);
}

void script_play(struct script *script, unsigned times, const char *text)
{
	while (times--) {
		AUTO_FREE char *copy = xstrdup(text);
		for (char *rest = copy, *word; (word = strsep(&rest, " "));) {
			if (*word == ')')
				script->thread->unseen_depth =
					MIN(script->thread->unseen_depth, --script->thread->depth);
			else if (*word == '|')
				put(script, TAG_PIPE, 0, 0);
			else if (*word == '!')
				play_event(script, word + 1);
			else if (*word)
				play_call(script, word);
		}
	}
}

struct profile *script_learn(struct script *script, const char *unit)
{
	uint64_t unit_count;
	return analysis_run(&script->traces,
			    &(struct analysis_options){ unit, DEFAULT_FLOOR_NS, 1 }, &unit_count);
}
