#include "explain/event_name.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

#define COPY(field, text, length) \
	snprintf(field, sizeof(field), "%.*s", (int)MIN((size_t)(length), sizeof(field) - 1), text)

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

enum count_source event_name_source(const char *event)
{
	static const char *const software[] = {
		"task-clock",	   "cpu-clock",	   "page-faults",      "faults",
		"minor-faults",	   "major-faults", "context-switches", "cs",
		"cpu-migrations",  "migrations",   "alignment-faults", "emulation-faults",
		"cgroup-switches", "dummy",	   "bpf-output",       "duration-time",
		"user-time",	   "system-time",
	};
	struct event_name parts = event_name_of(event);
	for (size_t i = 0; i < LENGTH(software); i++)
		if (strcmp(parts.key, software[i]) == 0)
			return SOURCE_SOFTWARE;
	// libpfm4 writes a colon too, but in capitals.
	bool is_tracepoint = islower((uint8_t)event[0]) && strchr(parts.name, ':') &&
			     !strchr(parts.name, '.') && !strstr(event, "::") &&
			     !text_starts_with(event, "mem:");
	return is_tracepoint || strcmp(parts.pmu, "software") == 0 ? SOURCE_SOFTWARE
								   : SOURCE_HARDWARE;
}
