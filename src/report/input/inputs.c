#include "report/input/inputs.h"

#include "base/file.h"
#include "base/text.h"
#include "counters/record/perf_data.h"
#include "counters/record/perf_file.h"
#include "model/store/anomalies.h"
#include "model/store/recordings.h"

#include <errno.h>
#include <sys/stat.h>

#define NO_RECORDING INT64_MIN

void inputs_free(struct inputs *inputs)
{
	vec_free(&inputs->stores);
	recording_vec_free(&inputs->chosen);
	recording_vec_free(&inputs->others);
	map_free(&inputs->skipped);
	error_free(inputs->failure);
}

void inputs_skip(struct inputs *inputs, const char *path, struct error *err)
{
	if (!err || (*map_at(&inputs->skipped, hash_mix_text(0, path)))++)
		error_free(err);
	else if (inputs->file_count == 1)
		inputs->failure = err;
	else
		error_print(err);
}

struct error *inputs_verdict(struct inputs *inputs)
{
	if (inputs->failure || !inputs->skipped.count)
		return take(&inputs->failure);
	return error_new("%s of the %s files could not be read in full, as said above",
			 COUNT(inputs->skipped.count), COUNT(inputs->file_count));
}

// "cycles" stands for "cycles:ppp" and "cycles/period=9/" too.
static bool has_event(const struct recording *recording, const char *event)
{
	size_t length = event ? strlen(event) : 0;
	return !event || (strncmp(recording->event, event, length) == 0 &&
			  strchr(":/", recording->event[length]));
}

static bool is_wanted(const struct recording *recording, const struct report_options *options)
{
	int64_t end_ns;
	if (__builtin_add_overflow(recording->time_ns, MAX(recording->elapsed_ns, 0), &end_ns))
		end_ns = INT64_MAX;
	return has_event(recording, options->event) &&
	       filter_admits_span(&options->filter, recording->time_ns, end_ns);
}

static int64_t id_of_last_wanted(const recording_vec *all, const struct report_options *options)
{
	for (size_t i = all->count; i--;)
		if (is_wanted(all->items[i], options))
			return all->items[i]->id;
	return NO_RECORDING;
}

// Hands on all of them, even on failure. Those that are from no store are loaded already.
static struct error *choose_recordings(const struct report_options *options,
				       const struct store *store, int64_t id, recording_vec *all,
				       struct inputs *out)
{
	if (id == RECORDING_UNASKED || id == RECORDING_LAST)
		id = id_of_last_wanted(all, options);
	struct error *err = NULL;
	VEC_EACH(recording, all) {
		bool is_chosen = is_wanted(*recording, options) &&
				 (id == RECORDING_ALL || id == (*recording)->id);
		if (is_chosen && store && !err)
			err = store_load_recording(store, *recording);
		vec_push(is_chosen && !err ? &out->chosen : &out->others, *recording);
	}
	all->count = 0;
	return err;
}

static struct error *read_perf_data(const struct report_options *options, FILE *in,
				    const char *name, struct inputs *out)
{
	CLEANUP(recording_vec_free) recording_vec all = { 0 };
	struct error *err = perf_data_read(in, name, options->debug_dir, &all);
	return err ?: choose_recordings(options, NULL, RECORDING_ALL, &all, out);
}

// Takes the error, which says that the file is no database.
static struct error *explain_other_file(struct error *err, const char *path)
{
	char start[2];
	if (file_read_into(start, sizeof(start), "%s", path) && *start == '{') {
		error_free(err);
		return error_hint(
			error_new("cannot read the store %s: it is JSON, not a database", path),
			"It was left as it is. Read a profile with 'perfguard show', or any result with --format=html.");
	}
	free(take(&err->hint));
	return error_hint(err, "It is not a perfguard store, nor a perf.data file, "
			       "and was left as it is. Name another file.");
}

static struct error *read_store(const struct report_options *options, const char *path,
				bool leaves_guarded, struct inputs *out)
{
	AUTO(store_close) struct store *store = NULL;
	struct error *err = store_open_to_read(path, &store);
	if (err && err->code == ENOEXEC)
		return explain_other_file(err, path);
	if (err)
		return err;
	CLEANUP(recording_vec_free) recording_vec all = { 0 };
	bool is_guarded;
	err = store_has_runs(store, &is_guarded) ?: store_list_recordings(store, &all);
	if (err)
		return err;
	vec_push(&out->stores, path);
	out->are_guarded |= is_guarded;
	int64_t id = is_guarded && leaves_guarded ? NO_RECORDING : options->recording;
	return choose_recordings(options, store, id, &all, out);
}

// NULL for anything else, of which the store's reader will say what is wrong.
static FILE *open_perf_data(const char *path)
{
	struct stat status;
	char start[8];
	AUTO(fclose)
	FILE *in = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
	ssize_t size = in ? pread(fileno(in), start, sizeof(start), 0) : 0;
	return size > 0 && perf_file_has_magic(start, size) ? take(&in) : NULL;
}

// Patterns of the shell may overlap, and nothing should count twice.
static bool is_repeat(struct map *seen, const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 &&
	       (*map_at(seen, hash_mix(hash_mix(1, status.st_dev), status.st_ino)))++;
}

// A pattern such as *.db* brings in the files that SQLite keeps beside a store.
static bool is_beside_store(const char *path)
{
	const char *suffix = strrchr(path, '-');
	if (!suffix || (strcmp(suffix, "-wal") != 0 && strcmp(suffix, "-shm") != 0))
		return false;
	AUTO_FREE char *store = xasprintf("%.*s", (int)(suffix - path), path);
	return access(store, F_OK) == 0;
}

static struct error *read_file(const struct report_options *options, const char *path,
			       bool leaves_guarded, struct inputs *out)
{
	if (strcmp(path, "-") == 0)
		return read_perf_data(options, stdin, "standard input", out);
	AUTO(fclose) FILE *in = open_perf_data(path);
	return in ? read_perf_data(options, in, path, out)
		  : read_store(options, path, leaves_guarded, out);
}

struct error *inputs_read(const struct report_options *options, bool leaves_guarded,
			  struct inputs *out)
{
	AUTO_MAP struct map seen = { 0 };
	AUTO_VEC VEC(const char *) paths = { 0 };
	for (size_t i = 0; i < options->path_count; i++)
		if (!is_repeat(&seen, options->paths[i]) &&
		    !(i && is_beside_store(options->paths[i])))
			vec_push(&paths, options->paths[i]);
	out->file_count = paths.count;
	VEC_EACH(path, &paths)
		inputs_skip(out, *path, read_file(options, *path, leaves_guarded, out));
	return out->skipped.count == paths.count ? inputs_verdict(out) : NULL;
}

struct error *inputs_open_store(struct inputs *inputs, uint32_t number, struct store **out)
{
	struct error *err = NULL;
	if (!inputs->open_store || number != inputs->open_number) {
		inputs_close_store(inputs);
		inputs->open_number = number;
		err = store_open_to_read(inputs->stores.items[number], &inputs->open_store);
	}
	*out = inputs->open_store;
	return err;
}

void inputs_close_store(struct inputs *inputs)
{
	store_close(take(&inputs->open_store));
}

json_t *inputs_read_anomalies(struct inputs *inputs, const char *path)
{
	AUTO(store_close) struct store *store = NULL;
	json_t *anomalies = NULL;
	struct error *err = store_open_to_read(path, &store);
	inputs_skip(inputs, path, err ?: store_read_anomalies(store, &anomalies));
	return anomalies;
}
