#include "report/format.h"

const struct format *format_named(const char *name)
{
	static const struct format *const formats[] = {
		&text_format, &json_format,  &folded_format, &svg_format,
		&csv_format,  &pprof_format, &trace_format,
	};
	for (size_t i = 0; i < LENGTH(formats); i++)
		if (strcmp(formats[i]->name, name) == 0)
			return formats[i];
	return NULL;
}
