#include "report/inputs.h"

#include "base/file.h"
#include "record/perf_data.h"
#include "record/perf_file.h"
#include "store/recordings.h"

#include <errno.h>
#include <sys/stat.h>

#define NO_RECORDING INT64_MIN
#define AUTO_RECORDINGS __attribute__((cleanup(recording_vec_free)))

void inputs_free(struct inputs *inputs)
{
	vec_free(&inputs->stores);
	recording_vec_free(&inputs->chosen);
	recording_vec_free(&inputs->others);
}

// "cycles" stands for "cycles:ppp" and "cycles/period=9/" too.
static bool has_event(const struct recording *recording, const char *event)
{
	size_t length = event ? strlen(event) : 0;
	return !event || (strncmp(recording->event, event, length) == 0 &&
			  strchr(":/", recording->event[length]));
}

static struct error *read_perf_data(const struct report_request *request, FILE *in,
				    const char *name, struct inputs *out)
{
	AUTO_RECORDINGS recording_vec all = { 0 };
	struct error *err = perf_data_read(in, name, request->debug_dir, &all);
	VEC_EACH(recording, &all)
		vec_push(has_event(*recording, request->event) ? &out->chosen : &out->others,
			 *recording);
	all.count = 0;
	return err;
}

static struct error *read_store(const struct report_request *request, const char *path,
				bool leaves_guarded, struct inputs *out)
{
	AUTO(store_close) struct store *store = NULL;
	AUTO_RECORDINGS recording_vec all = { 0 };
	struct error *err = store_open_to_read(path, &store) ?: store_list_recordings(store, &all);
	int64_t runs = 0, wanted = request->recording;
	if (err && err->code == ENOEXEC) {
		free(take(&err->hint));
		return error_hint(
			err,
			"It is not a perfguard store, nor a perf.data file, and was left as it is. Name another file.");
	}
	if (err)
		return err;
	if (!store->is_empty && !database_number(store, "SELECT count(*) FROM runs", &runs))
		return database_error(store, "read");
	vec_push(&out->stores, path);
	out->are_guarded |= runs > 0;
	if (runs && leaves_guarded)
		wanted = NO_RECORDING;
	if (wanted == RECORDING_UNASKED || wanted == RECORDING_LAST)
		VEC_EACH(recording, &all)
			if (has_event(*recording, request->event))
				wanted = (*recording)->id;
	VEC_EACH(recording, &all) {
		bool is_chosen = has_event(*recording, request->event) &&
				 (wanted == RECORDING_ALL || wanted == (*recording)->id);
		if (is_chosen && !err)
			err = store_load_recording(store, *recording);
		vec_push(is_chosen ? &out->chosen : &out->others, *recording);
	}
	all.count = 0;
	return err;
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

struct error *inputs_read(const struct report_request *request, bool leaves_guarded,
			  struct inputs *out)
{
	struct error *err = NULL;
	for (size_t i = 0; i < request->path_count && !err; i++) {
		const char *path = request->paths[i];
		bool is_piped = strcmp(path, "-") == 0;
		AUTO(fclose) FILE *in = is_piped ? NULL : open_perf_data(path);
		err = is_piped ? read_perf_data(request, stdin, "standard input", out)
		      : in     ? read_perf_data(request, in, path, out)
			       : read_store(request, path, leaves_guarded, out);
	}
	return err;
}
