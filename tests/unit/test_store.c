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
	assert_succeeds(store_each_incident(reader, true, keep, &scratch->read));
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

// The same JSON, with a space after each comma and colon.
static char *spaced(const char *text)
{
	AUTO_JSON json_t *json = json_loads(text, 0, NULL);
	return json_dumps(json, 0);
}

static struct skimmed skim(const struct incident *incident)
{
	AUTO_FREE char *text = evidence_encode(incident), *other_layout = spaced(text);
	struct skimmed quick = evidence_skim(text), slow = evidence_skim(other_layout);
	assert_false(quick.was_decoded);
	assert_true(slow.was_decoded);
	assert_int_equal(quick.culprit_hash, slow.culprit_hash);
	assert_int_equal(quick.is_backlog, incident->is_backlog);
	assert_int_equal(slow.is_backlog, incident->is_backlog);
	return quick;
}

static void skim_reads_what_is_encoded_and_agrees_with_decoding(void **state)
{
	AUTO(incident_free) struct incident *incident = example();
	struct frame *caller = &incident->tree.frames.items[0], *culprit = caller + 1;
	free(caller->name);
	caller->name = xstrdup("],\"queued\":[\\");
	uint64_t first = skim(incident).culprit_hash;
	culprit->address++;
	incident->is_backlog = true;
	assert_int_equal(skim(incident).culprit_hash, first);
	caller->function = UINT64_C(0xffffffff81000000);
	assert_int_not_equal(skim(incident).culprit_hash, first);

	culprit->name = xstrdup("named"); // Its callers no longer count.
	uint64_t named = skim(incident).culprit_hash;
	caller->function++;
	assert_int_equal(skim(incident).culprit_hash, named);
	incident->leaf = incident->culprit = NO_FRAME;
	assert_int_equal(skim(incident).culprit_hash, 0);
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
	  TEST(skim_reads_what_is_encoded_and_agrees_with_decoding),
	  TEST(lock_that_is_held_may_pass), TEST(commit_without_a_sync_touches_only_a_new_log),
	  TEST(first_write_that_fails_leaves_syncing_on))
