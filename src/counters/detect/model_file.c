#include "counters/detect/model_file.h"

#include "base/file.h"

#include <math.h>

#define FORMAT_NAME "perfguard temporal model"
#define LARGEST 1e35

enum { LARGEST_FILE = 128 << 20 };

static json_t *numbers_json(const double *numbers, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++)
		json_array_append_new(array, json_real(numbers[i]));
	return array;
}

char *model_format(const struct model *model)
{
	json_t *transforms = json_array(), *left_out = json_array();
	for (size_t i = 0; i < model->origin.events.count; i++) {
		const struct transform *each = &model->transforms[i];
		json_array_append_new(transforms,
				      json_pack("{sf sf sf sf sf}", "least", each->least, "range",
						each->range, "power", each->power, "median",
						each->median, "spread", each->spread));
	}
	VEC_EACH(event, &model->left_out.events)
		json_array_append_new(left_out, json_string(*event));
	AUTO_JSON json_t *root = json_pack(
		"{ss si so so si sf sf so sf sf so so}", "format", FORMAT_NAME, "version",
		MODEL_VERSION, "origin", origin_json(&model->origin), "left_out", left_out,
		"window", (int)model->window, "threshold", model->threshold, "false_alarms",
		model->false_alarms, "transforms", transforms, "gamma", model->gamma, "rho",
		model->rho, "weights", numbers_json(model->weights.items, model->weights.count),
		"vectors", numbers_json(model->vectors.items, model->vectors.count));
	AUTO_FREE char *text = json_dumps(root, JSON_INDENT(1));
	return xasprintf("%s\n", text);
}

static bool is_positive(double number)
{
	return number > 1 / LARGEST && number < LARGEST;
}

static bool read_numbers(const json_t *array, number_vec *out)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *number = json_array_get(array, i);
		if (!json_is_number(number) || fabs(json_number_value(number)) > LARGEST)
			return false;
		vec_push(out, json_number_value(number));
	}
	return out->count > 0;
}

static bool read_transforms(const json_t *array, struct model *model)
{
	if (json_array_size(array) != model->origin.events.count)
		return false;
	for (size_t i = 0; i < json_array_size(array); i++) {
		struct transform *each = &model->transforms[i];
		if (json_unpack(json_array_get(array, i), "{sF sF sF sF sF}", "least", &each->least,
				"range", &each->range, "power", &each->power, "median",
				&each->median, "spread", &each->spread) != 0 ||
		    !is_positive(each->least + 1) || !is_positive(each->median + 1) ||
		    !is_positive(each->range) || !is_positive(each->power) ||
		    !is_positive(each->spread))
			return false;
	}
	return true;
}

static struct error *read_model(json_t *root, struct model *model)
{
	json_t *origin, *left_out, *transforms, *weights, *vectors;
	json_error_t failure;
	json_int_t window;
	if (json_unpack_ex(root, &failure, 0, "{so so sI sF sF so sF sF so so}", "origin", &origin,
			   "left_out", &left_out, "window", &window, "threshold", &model->threshold,
			   "false_alarms", &model->false_alarms, "transforms", &transforms, "gamma",
			   &model->gamma, "rho", &model->rho, "weights", &weights, "vectors",
			   &vectors) != 0)
		return error_new("%s", failure.text);
	struct error *err = origin_from_json(origin, &model->origin);
	for (size_t i = 0; !err && i < json_array_size(left_out); i++)
		err = origin_add(&model->left_out,
				 json_string_value(json_array_get(left_out, i)) ?: "",
				 TRUST_UNAUDITED, (struct noise){ 0 });
	if (err)
		return err;
	model->window = (unsigned)window;
	bool is_sound = window >= 1 && window <= LONGEST_WINDOW &&
			model_features(model) <= MOST_FEATURES && is_positive(model->gamma) &&
			is_positive(model->rho) && read_transforms(transforms, model) &&
			read_numbers(weights, &model->weights) &&
			read_numbers(vectors, &model->vectors) &&
			model->vectors.count == model->weights.count * model_features(model);
	VEC_EACH(weight, &model->weights)
		is_sound &= is_positive(*weight);
	return is_sound ? NULL : error_new("its numbers do not fit together");
}

static struct error *check_format(const json_t *root)
{
	const char *format = json_string_value(json_object_get(root, "format"));
	json_int_t version = json_integer_value(json_object_get(root, "version"));
	if (!format || strcmp(format, FORMAT_NAME) != 0 || version < 1)
		return error_new("it is not a model");
	if (version <= MODEL_VERSION)
		return NULL;
	struct error *err =
		error_new("it has format version %lld, and this perfguard knows up to %d", version,
			  MODEL_VERSION);
	return error_hint(err, "Upgrade perfguard, or train again.");
}

struct error *model_parse(const char *text, size_t size, struct model **out)
{
	AUTO_JSON json_t *root = NULL;
	struct error *err = json_parse_file(text, size, "model", &root) ?: check_format(root);
	if (err)
		return err;
	AUTO(model_free) struct model *model = xcalloc(1, sizeof(*model));
	err = read_model(root, model);
	if (err)
		return error_wrap(err, "it is damaged");
	*out = take(&model);
	return NULL;
}

struct error *model_load(const char *path, struct model **out)
{
	const char *hint = "Name a model, which 'perfguard detect train -o MODEL FILE...' writes.";
	AUTO_FREE char *text = NULL;
	size_t size;
	struct error *err = file_read(path, LARGEST_FILE, &text, &size);
	if (err)
		return error_hint(err, "%s", hint);
	err = model_parse(text, size, out);
	if (err)
		return error_hint(error_wrap(err, "cannot use the model %s", path), "%s", hint);
	return NULL;
}
