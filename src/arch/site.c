#include "arch/site.h"

static const struct {
	const char *name, *meaning;
} refusals[] = {
#define X(id, name, meaning) [REFUSED_##id] = { name, meaning },
	REFUSALS(X)
#undef X
};

const char *refusal_name(enum refusal refusal)
{
	return refusals[refusal].name;
}

const char *refusal_meaning(enum refusal refusal)
{
	return refusals[refusal].meaning;
}
