#include "pmu/event_name.h"

#include "base/text.h"
#include "pmu/generic.h"

#include <ctype.h>

// The field is zeroed, so the copy is terminated.
#define COPY(field, text, length) memcpy(field, text, MIN((size_t)(length), sizeof(field) - 1))

static bool is_modifiers(const char *text, const char *end)
{
	return text < end && strspn(text, "ukhIGHpPSDWebR") >= (size_t)(end - text);
}

struct event_name event_name_of(const char *event)
{
	struct event_name out = { 0 };
	const char *start = event, *end = event + strlen(event);
	const char *open = strchr(event, '/'), *close = strrchr(event, '/');
	const char *scope = strstr(event, "::");
	if (open != close) {
		COPY(out.modifiers, close + 1, end - close - 1);
		// In cycles/period=9/ the slashes hold settings, and in cpu/event=9/ the event.
		bool is_pmu = !memchr(open, '=', close - open) || text_starts_with(event, "cpu") ||
			      strstr(open, "event=") || strstr(open, "config=");
		if (is_pmu)
			COPY(out.pmu, event, open - event);
		start = is_pmu ? open + 1 : event;
		end = is_pmu ? close : open;
	} else if (scope) {
		start = scope + 2;
	}
	const char *colon = memrchr(start, ':', end - start);
	if (colon && is_modifiers(colon + 1, end)) {
		COPY(out.modifiers, colon + 1, end - colon - 1);
		end = colon;
	}
	COPY(out.name, start, end - start);
	for (size_t i = 0; out.name[i]; i++)
		out.key[i] =
			(char)(strchr("_.:", out.name[i]) ? '-' : tolower((uint8_t)out.name[i]));
	bool user = strchr(out.modifiers, 'u'), kernel = strchr(out.modifiers, 'k');
	out.privilege = user == kernel ? PRIVILEGE_ALL : user ? PRIVILEGE_USER : PRIVILEGE_KERNEL;
	return out;
}

static const char *usual_key(const struct event_name *parts)
{
	struct event_code code;
	if (!generic_encode(parts->key, &code))
		return parts->key;
	return generic_name(code.type, code.config[0]) ?: parts->key;
}

static const char *usual_pmu(const struct event_name *parts)
{
	return strcmp(parts->pmu, "cpu") == 0 ? "" : parts->pmu;
}

bool event_name_is_same(const char *a, const char *b)
{
	struct event_name first = event_name_of(a), second = event_name_of(b);
	if (strlen(first.key) == sizeof(first.key) - 1) // The rest was cut off.
		return strcasecmp(a, b) == 0;
	return strcmp(usual_key(&first), usual_key(&second)) == 0 &&
	       strcmp(usual_pmu(&first), usual_pmu(&second)) == 0;
}

enum count_source event_name_source(const char *event)
{
	static const char *const software[] = { "bpf-output", "duration-time", "user-time",
						"system-time" };
	struct event_name parts = event_name_of(event);
	struct event_code code;
	if (generic_encode(parts.key, &code) && code.type == PERF_TYPE_SOFTWARE)
		return SOURCE_SOFTWARE;
	if (TEXT_INDEX(parts.key, software) >= 0)
		return SOURCE_SOFTWARE;
	// libpfm4 writes a colon too, but in capitals.
	bool is_tracepoint = islower((uint8_t)event[0]) && strchr(parts.name, ':') &&
			     !strchr(parts.name, '.') && !strstr(event, "::") &&
			     !text_starts_with(event, "mem:");
	return is_tracepoint || strcmp(parts.pmu, "software") == 0 ? SOURCE_SOFTWARE
								   : SOURCE_HARDWARE;
}
