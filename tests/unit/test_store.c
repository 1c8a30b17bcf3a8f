#include "base/json.h"
#include "model/store/evidence.h"
#include "model/store/reader.h"
#include "model/store/writer.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

typedef VEC(struct incident *) incident_vec;

// A store in a folder of its own, open for writing.
struct scratch {
	char folder[32];
	char *path;
	struct store *store;
	incident_vec read;
	struct store_totals totals;
};

#define AUTO_SCRATCH CLEANUP(scratch_free)

static void begin_run(struct scratch *scratch, int64_t size_cap)
{
	store_close(take(&scratch->store));
	assert_succeeds(store_open_to_write(scratch->path, size_cap, &scratch->store));
	assert_succeeds(
		store_begin_run(scratch->store, &(struct run_facts){ 1, "server", "00ff" }));
}

static struct scratch scratch_new(int64_t size_cap)
{
	struct scratch scratch = { .folder = "/tmp/perfguard-test-XXXXXX" };
	require(mkdtemp(scratch.folder));
	scratch.path = xasprintf("%s/odd ?name#%%41.db", scratch.folder);
	begin_run(&scratch, size_cap);
	return scratch;
}

static void scratch_free(struct scratch *scratch)
{
	VEC_EACH(incident, &scratch->read)
		incident_free(*incident);
	vec_free(&scratch->read);
	store_close(scratch->store);
	unlink(scratch->path);
	rmdir(scratch->folder);
	free(scratch->path);
}

static void keep(struct incident **incident, void *list)
{
	vec_push((incident_vec *)list, take(incident));
}

static void read_back(struct scratch *scratch)
{
	AUTO(store_close) struct store *reader = NULL;
	assert_succeeds(store_open_to_read(scratch->path, &reader));
	assert_succeeds(store_each_incident(reader, EVIDENCE_ALL, NULL, keep, &scratch->read));
	assert_succeeds(store_add_totals(reader, &scratch->totals));
}

static struct incident *example(void)
{
	struct incident *incident = incident_new();
	incident->type = xstrdup("get");
	incident->peer = xstrdup("127.0.0.1:80");
	incident->elapsed_ns = 275 * MS;
	incident->cause = CAUSE_BLOCKED;
	incident->split_ns[CAUSE_BLOCKED] = 270 * MS;
	vec_push(&incident->tree.modules, { xstrdup("/bin/server"), { 2, { 0xab, 0xcd } } });
	vec_push(&incident->tree.frames,
		 { NO_FRAME, 0, 0x1000, 0x1004, xstrdup("main"), 5 * MS, 1 });
	vec_push(&incident->tree.frames, { 0, 0, 0x2000, 0x2008, NULL, 270 * MS, 9 });
	vec_push(&incident->others, { 12, xstrdup("worker"), 0 });
	incident->leaf = incident->culprit = 1;
	return incident;
}

static void put_example(struct scratch *scratch)
{
	AUTO(incident_free) struct incident *incident = example();
	assert_succeeds(store_put_incident(scratch->store, incident));
}

static void incident_comes_back_with_its_evidence(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(1 << 20);
	put_example(&scratch);
	read_back(&scratch);
	require(scratch.read.count == 1);
	const struct incident *back = scratch.read.items[0];
	assert_string_equal(back->type, "get");
	assert_string_equal(back->peer, "127.0.0.1:80");
	assert_int_equal(back->elapsed_ns, 275 * MS);
	assert_int_equal(back->cause, CAUSE_BLOCKED);
	assert_int_equal(back->split_ns[CAUSE_BLOCKED], 270 * MS);
	assert_int_equal(back->split_ns[CAUSE_PAGING], -1);
	assert_string_equal(back->others.items[0].name, "worker");
	assert_string_equal(module_id_text(&back->tree.modules.items[0].id).text, "abcd");
	AUTO_FREE char *culprit = call_tree_label(&back->tree, back->culprit);
	assert_string_equal(culprit, "server!0x2000");
	AUTO_FREE int64_t *totals = call_tree_totals(&back->tree);
	assert_int_equal(totals[0], 275 * MS);
}

static void incident_that_finishes_replaces_itself(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(1 << 20);
	AUTO(incident_free) struct incident *incident = example();
	assert_succeeds(store_put_incident(scratch.store, incident));
	incident->finished = true;
	assert_succeeds(store_put_incident(scratch.store, incident));
	read_back(&scratch);
	require(scratch.read.count == 1);
	assert_true(scratch.read.items[0]->finished);
}

static void second_run_adds_to_the_first(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(1 << 20);
	const struct latency_count counts[] = { { "get", 100, 200, 30 }, { NULL, 100, 200, 4 } };
	put_example(&scratch);
	assert_succeeds(store_add_counts(scratch.store, counts, 2, 5));
	assert_succeeds(store_add_counts(scratch.store, counts, 1, 0));
	begin_run(&scratch, 1 << 20);
	put_example(&scratch);
	assert_succeeds(store_add_counts(scratch.store, counts, 1, 1));
	read_back(&scratch);
	require(scratch.read.count == 2);
	assert_int_equal(scratch.read.items[1]->run, 2);
	assert_int_equal(scratch.totals.units, 94);
	assert_int_equal(scratch.totals.unstored, 6);
}

static void oldest_incidents_make_way_and_are_counted(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(64 << 10);
	for (int i = 0; i < 500; i++)
		put_example(&scratch);
	read_back(&scratch);
	require(scratch.read.count > 0 && scratch.read.count < 250);
	assert_int_equal(scratch.read.count + scratch.totals.expired, 500);
	assert_int_equal(scratch.read.items[0]->id, scratch.totals.expired + 1);
}

static bool decodes(const char *frames)
{
	AUTO_FREE char *text = xasprintf(
		"{\"leaf\":0,\"culprit\":0,\"modules\":[[\"a\",\"\"]],\"frames\":[%s]}", frames);
	AUTO(incident_free) struct incident *incident = incident_new();
	bool is_whole = evidence_decode(text, incident);
	assert_int_equal(incident->culprit, is_whole ? 0 : NO_FRAME);
	assert_int_equal(incident->tree.frames.count, is_whole);
	return is_whole;
}

static void damaged_evidence_leaves_no_stacks(void **state)
{
	assert_true(decodes("[-1,0,1,1,null,5,1]"));
	assert_false(decodes("[0,0,1,1,null,5,1]"));   // Its own parent.
	assert_false(decodes("[-1,1,1,1,null,5,1]"));  // No such module.
	assert_false(decodes("[-1,0,1,1,null,-5,1]")); // A negative time.
	assert_false(decodes("[-1,0,1"));
}

// NULL if it has to be decoded instead.
static struct incident *skim(const struct incident *incident)
{
	AUTO_FREE char *text = evidence_encode(incident);
	AUTO(incident_free) struct incident *skimmed = incident_new();
	return evidence_skim(text, skimmed) ? take(&skimmed) : NULL;
}

static struct incident *nameless_in_library(const char *caller)
{
	struct incident *incident = incident_new();
	vec_push(&incident->tree.modules, { xstrdup("/bin/server") });
	vec_push(&incident->tree.modules, { xstrdup("/lib/libz.so"), { 2, { 0xab, 0xcd } } });
	vec_push(&incident->tree.frames,
		 { NO_FRAME, 0, 0x10, .name = xstrdup("],\"queued\":[\\") });
	vec_push(&incident->tree.frames, { 0, 0, 0x20, .name = xstrdup(caller) });
	vec_push(&incident->tree.frames, { 1, 0, 0x30, .name = xstrdup("sibling") });
	vec_push(&incident->tree.frames, { 1, 1, UINT64_C(0xffffffff81000000) });
	incident->leaf = incident->culprit = 3;
	return incident;
}

static void skim_gives_the_culprit_up_to_its_first_named_caller(void **state)
{
	AUTO(incident_free)
	struct incident *incident = nameless_in_library("load"), *skimmed = skim(incident);
	require(skimmed);
	const struct call_tree *tree = &skimmed->tree;
	assert_int_equal(tree->frames.count, 2);
	const struct frame *culprit = &tree->frames.items[skimmed->culprit];
	AUTO_FREE char *label = incident_culprit_label(skimmed),
		       *caller = call_tree_label(tree, culprit->parent);
	assert_string_equal(label, "libz.so!0xffffffff81000000");
	assert_string_equal(caller, "server!load");
	assert_string_equal(module_id_text(&tree->modules.items[culprit->module].id).text, "abcd");
	assert_false(skimmed->is_backlog);
}

static void skim_tells_a_backlog_without_a_stack(void **state)
{
	AUTO(incident_free) struct incident *incident = incident_new();
	incident->is_backlog = true;
	AUTO(incident_free) struct incident *skimmed = skim(incident);
	require(skimmed);
	assert_true(skimmed->is_backlog);
	assert_int_equal(skimmed->culprit, NO_FRAME);
}

static void skim_leaves_escapes_and_cut_text_to_the_decoder(void **state)
{
	AUTO(incident_free)
	struct incident *quoted = nameless_in_library("operator\"\"s"),
			*plain = nameless_in_library("load"), *skimmed = incident_new();
	assert_null(skim(quoted));
	AUTO_FREE char *text = evidence_encode(plain);
	text[strlen(text) - 1] = '\0';
	assert_false(evidence_skim(text, skimmed));
	assert_int_equal(skimmed->tree.frames.count, 0);
}

static void lock_that_is_held_may_pass(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(1 << 20);
	AUTO(store_close) struct store *other = NULL;
	AUTO(incident_free) struct incident *incident = example();
	assert_succeeds(store_open_to_write(scratch.path, 0, &other));
	assert_succeeds(database_begin(other));
	store_hurry(scratch.store);
	struct error *err = store_put_incident(scratch.store, incident);
	require(err);
	assert_int_equal(err->code, EAGAIN);
	error_free(err);
	assert_succeeds(database_commit_if(other, true));
	assert_succeeds(store_put_incident(scratch.store, incident));
	assert_int_equal(incident->id, 1);
}

static bool syncs(const struct store *store)
{
	int64_t level = 0;
	require(database_number(store, "PRAGMA synchronous", &level));
	return level > 0;
}

static struct store *begin_writing(const struct scratch *scratch)
{
	struct store *store = NULL;
	assert_succeeds(store_open_to_write(scratch->path, 0, &store));
	assert_succeeds(database_begin(store));
	return store;
}

static void commit_without_a_sync_touches_only_a_new_log(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(1 << 20);
	store_close(take(&scratch.store));
	struct stat before, after;
	require(stat(scratch.path, &before) == 0);
	AUTO(store_close) struct store *first = begin_writing(&scratch);
	assert_false(syncs(first));
	const char *sql = "INSERT INTO anomalies (finding) VALUES (zeroblob(2000000))";
	assert_succeeds(database_commit_if(first, database_execute(first, sql)));
	require(stat(scratch.path, &after) == 0);
	assert_int_equal(after.st_size, before.st_size);
	assert_true(syncs(first));

	AUTO(store_close) struct store *second = begin_writing(&scratch);
	assert_true(syncs(second));
}

static void first_write_that_fails_leaves_syncing_on(void **state)
{
	AUTO_SCRATCH struct scratch scratch = scratch_new(1 << 20);
	store_close(take(&scratch.store));
	AUTO(store_close) struct store *store = begin_writing(&scratch);
	assert_true(error_discard(database_commit_if(store, false)));
	assert_true(syncs(store));
}

RUN_TESTS(TEST(incident_comes_back_with_its_evidence), TEST(incident_that_finishes_replaces_itself),
	  TEST(second_run_adds_to_the_first), TEST(oldest_incidents_make_way_and_are_counted),
	  TEST(damaged_evidence_leaves_no_stacks),
	  TEST(skim_gives_the_culprit_up_to_its_first_named_caller),
	  TEST(skim_tells_a_backlog_without_a_stack),
	  TEST(skim_leaves_escapes_and_cut_text_to_the_decoder), TEST(lock_that_is_held_may_pass),
	  TEST(commit_without_a_sync_touches_only_a_new_log),
	  TEST(first_write_that_fails_leaves_syncing_on))
