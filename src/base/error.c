#include "base/error.h"

#include "base/notice.h"

#include <stdio.h>
#include <string.h>

struct error *error_new(const char *format, ...)
{
	struct error *err = xcalloc(1, sizeof(*err));
	err->message = FORMATTED(format);
	return err;
}

struct error *error_os(int code, const char *format, ...)
{
	AUTO_FREE char *what = FORMATTED(format);
	struct error *err = error_new("%s: %s", what, strerror(code));
	err->code = code;
	return err;
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	AUTO_FREE char *context = FORMATTED(format);
	AUTO_FREE char *cause = err->message;
	err->message = xasprintf("%s: %s", context, cause);
	return err;
}

struct error *error_hint(struct error *err, const char *format, ...)
{
	if (!err->hint)
		err->hint = FORMATTED(format);
	return err;
}

void error_print(struct error *err)
{
	if (err)
		notice_with_detail(err->message, err->hint);
	error_free(err);
}

void error_free(struct error *err)
{
	if (!err)
		return;
	free(err->message);
	free(err->hint);
	free(err);
}

bool error_discard(struct error *err)
{
	bool failed = err != NULL;
	error_free(err);
	return failed;
}

// A message ends with its cause, after a path that may be long.
static void pack_text(char *room, size_t size, const char *text)
{
	size_t length = strlen(text), half = (size - sizeof("...")) / 2;
	if (length < size)
		memcpy(room, text, length + 1);
	else
		snprintf(room, size, "%.*s...%s", (int)half, text, text + length - half);
}

struct packed_error error_pack(struct error *err)
{
	if (!err)
		return (struct packed_error){ 0 };
	struct packed_error packed = { true, err->code };
	pack_text(packed.message, sizeof(packed.message), err->message);
	pack_text(packed.hint, sizeof(packed.hint), err->hint ?: "");
	error_free(err);
	return packed;
}

struct error *error_unpack(const struct packed_error *packed)
{
	if (!packed->is_set)
		return NULL;
	struct error *err = error_new("%s", packed->message);
	err->code = packed->code;
	return *packed->hint ? error_hint(err, "%s", packed->hint) : err;
}
