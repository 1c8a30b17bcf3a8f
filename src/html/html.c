#include "html/html.h"

#include "html/document.h"
#include "html/parts.h"
#include "report/diff.h"
#include "store/anomalies.h"

static struct error *add_anomalies(struct page *page, const struct inputs *inputs, FILE **part)
{
	VEC_EACH(path, &inputs->stores) {
		AUTO(store_close) struct store *store = NULL;
		AUTO_JSON json_t *all = NULL;
		struct error *err =
			store_open_to_read(*path, &store) ?: store_read_anomalies(store, &all);
		if (err)
			return err;
		for (size_t i = 0; i < json_array_size(all); i++) {
			*part = *part ?: page_start_part(page, "anomalies");
			page_put_line(*part, json_incref(json_array_get(all, i)));
		}
	}
	return NULL;
}

static struct error *add_measurements(struct page *page, const struct report_request *request)
{
	__attribute__((cleanup(inputs_free))) struct inputs inputs = { 0 };
	__attribute__((cleanup(namer_free))) struct namer namer = { request->debug_dir };
	FILE *anomalies = request->wants_anomalies ? page_start_part(page, "anomalies") : NULL;
	bool wants_recordings = request->recording || request->event;
	bool wants_all = !wants_recordings && !request->wants_anomalies;
	struct error *err = inputs_read(request, false, &inputs);
	if (!err && wants_recordings && !inputs.chosen.count)
		return error_hint(error_new("no recording fits --recording or --event"),
				  "The text report lists those that there are.");
	if (!err && wants_all && inputs.are_guarded)
		err = page_add_incidents(page, &inputs, &namer);
	if (!err && !wants_recordings)
		err = add_anomalies(page, &inputs, &anomalies);
	if (err || request->wants_anomalies)
		return err;
	VEC_EACH(recording, &inputs.chosen) {
		namer_fill_in(&namer, &(*recording)->names);
		page_add_recording(page, *recording, request->top);
	}
	bool is_blank = !inputs.are_guarded && !anomalies && !inputs.chosen.count;
	return is_blank ? page_add_incidents(page, &inputs, &namer) : NULL;
}

struct error *html_write_report(const struct report_request *request, FILE *out)
{
	AUTO_VEC VEC(char *) documents = { 0 }, measured = { 0 };
	for (size_t i = 0; i < request->path_count; i++)
		vec_push(document_is_json(request->paths[i]) ? &documents : &measured,
			 request->paths[i]);
	struct report_request rest = *request;
	rest.paths = measured.items;
	rest.path_count = measured.count;
	AUTO(page_free) struct page *page = page_new();
	struct error *err = measured.count ? add_measurements(page, &rest) : NULL;
	VEC_EACH(path, &documents)
		err = err ?: document_add(page, *path);
	if (!err)
		page_write(page, out);
	return err;
}

void html_write_diff(const struct diff *diff, FILE *out)
{
	AUTO(page_free) struct page *page = page_new();
	diff_print_json(diff, page_start_part(page, "diff"));
	page_write(page, out);
}
