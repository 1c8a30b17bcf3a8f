#include "guard/revise/changes.h"

#include "base/text.h"

const char *change_kind_name(enum change_kind kind)
{
#define X(id, name) name,
	static const char *const names[] = { CHANGE_KINDS(X) };
#undef X
	return names[kind];
}

struct change *changes_add(change_vec *changes, enum change_kind kind, const char *type,
			   const char *format, ...)
{
	AUTO_FREE char *text = FORMATTED(format);
	return vec_push(changes, { kind, xstrdup(type), text_printable(text), -1, -1 });
}

void changes_free(change_vec *changes)
{
	VEC_EACH(change, changes) {
		free(change->type);
		free(change->text);
	}
	vec_free(changes);
}
