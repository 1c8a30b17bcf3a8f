#include "pmu/event.h"

#include "base/map.h"
#include "base/text.h"
#include "pmu/generic.h"
#include "pmu/quantity.h"
#include "pmu/vendor.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/hw_breakpoint.h>

#define MODIFIERS "ukhIGHpPSDWe"

void events_free(event_vec *events)
{
	VEC_EACH(event, events)
		free(event->name);
	vec_free(events);
}

size_t events_group_size(const event_vec *events, size_t first)
{
	size_t end = first + 1;
	while (end < events->count && events->items[end].joins_previous)
		end++;
	return end - first;
}

static bool is_made_of(const char *text, const char *letters)
{
	return !text[strspn(text, letters)];
}

static struct error *apply_modifiers(struct event *event, const char *letters)
{
	struct perf_event_attr *attr = &event->attr;
	if (!is_made_of(letters, MODIFIERS))
		return error_hint(error_new("'%s' is not a modifier", letters),
				  "The usual ones are u (user), k (kernel) and p (precise).");
	if (strpbrk(letters, "ukh")) {
		attr->exclude_user = !strchr(letters, 'u');
		attr->exclude_kernel = !strchr(letters, 'k');
		attr->exclude_hv = !strchr(letters, 'h');
		event->names_privilege = true;
	}
	if (strpbrk(letters, "GH")) {
		attr->exclude_guest = !strchr(letters, 'G');
		attr->exclude_host = !strchr(letters, 'H');
	}
	for (const char *letter = letters; *letter; letter++)
		if (*letter == 'p' || *letter == 'P')
			attr->precise_ip = *letter == 'P' ? 3 : MIN(attr->precise_ip + 1, 3);
	attr->exclude_idle = strchr(letters, 'I') != NULL;
	attr->pinned = strchr(letters, 'D') && !event->joins_previous;
	attr->exclusive = strchr(letters, 'e') && !event->joins_previous;
	event->is_weak = strchr(letters, 'W') != NULL;
	return NULL;
}

static bool is_generic_hardware(uint32_t type)
{
	return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

static void set_code(struct event *event, struct event_code code)
{
	event->attr.type = code.type;
	event->attr.config = code.config[0];
	event->attr.config1 = code.config[1];
	event->attr.config2 = code.config[2];
	event->scale = code.scale;
}

// Gives the event this code on one kind of core, and leaves the other kinds as they were.
static void set_core_code(struct event *event, const struct core_pmus *cores, size_t kind,
			  struct event_code code)
{
	set_code(event, code);
	if (cores->count < 2)
		return;
	event->variant_count = cores->count;
	for (size_t i = 0; i < cores->count; i++)
		event->variants[i].cpus = cores->items[i].cpus;
	if (is_generic_hardware(code.type))
		code.config[0] |= (uint64_t)cores->items[kind].type << PERF_PMU_TYPE_SHIFT;
	else
		code.type = cores->items[kind].type;
	event->variants[kind].exists = true;
	event->variants[kind].code = code;
}

// Left to itself, the kernel would count it on one kind of core alone.
static void set_code_everywhere(struct event *event, const struct core_pmus *cores,
				struct event_code code)
{
	set_code(event, code);
	if (is_generic_hardware(code.type) || code.type == PERF_TYPE_RAW)
		for (size_t kind = 0; kind < cores->count; kind++)
			set_core_code(event, cores, kind, code);
}

// mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS]
static struct error *parse_breakpoint(struct event *event, char *text, const char **modifiers)
{
	char *length = strsep(&text, ":");
	const char *address = strsep(&length, "/"), *access = "rw";
	if (text && *text && strchr("rwx", *text))
		access = strsep(&text, ":");
	*modifiers = text ?: "";
	uint32_t kind = (strchr(access, 'r') ? HW_BREAKPOINT_R : 0) |
			(strchr(access, 'w') ? HW_BREAKPOINT_W : 0) |
			(strchr(access, 'x') ? HW_BREAKPOINT_X : 0);
	uint64_t start, size = kind == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
	if (!spelling_number(address, 0, &start) || !is_made_of(access, "rwx") ||
	    (length && !spelling_number(length, 0, &size)))
		return error_hint(error_new("it is not a breakpoint"),
				  "Write one as mem:0x401000:x, or mem:0x404020/8:w.");
	event->attr.type = PERF_TYPE_BREAKPOINT;
	event->attr.bp_type = kind;
	event->attr.bp_addr = start;
	event->attr.bp_len = size;
	return NULL;
}

// Takes name=TEXT out of the terms, and gives it to the event.
static void take_name(struct event *event, char *terms)
{
	char *term = text_starts_with(terms, "name=") ? terms : strstr(terms, ",name=");
	if (!term)
		return;
	const char *name = strchr(term, '=') + 1, *end = strchrnul(name, ',');
	free(event->name);
	event->name = xasprintf("%.*s", (int)(end - name), name);
	memmove(term, end, strlen(end) + 1);
}

// PMU/TERMS/MODIFIERS
static struct error *parse_terms(struct event *event, const struct core_pmus *cores, char *text,
				 const char **modifiers)
{
	const char *pmu = strsep(&text, "/");
	char *terms = strsep(&text, "/");
	*modifiers = text + (*text == ':');
	take_name(event, terms);
	char *inner_modifiers = strchr(terms, ':');
	if (inner_modifiers && !*text) {
		*inner_modifiers = '\0';
		*modifiers = inner_modifiers + 1;
	}
	size_t kind = 0;
	while (kind < cores->count && strcmp(cores->items[kind].name, pmu) != 0)
		kind++;
	if (!cores->count && text_starts_with(pmu, "cpu")) {
		event->is_absent = true;
		event->attr.type = PERF_TYPE_RAW;
		return NULL;
	}
	struct event_code code;
	bool is_generic = kind < cores->count && !pmu_has_event(pmu, terms) &&
			  generic_encode(terms, &code) && is_generic_hardware(code.type);
	struct error *err = is_generic ? NULL : pmu_encode(pmu, terms, &code);
	if (err)
		return err;
	if (kind < cores->count)
		set_core_code(event, cores, kind, code);
	else
		set_code(event, code);
	return NULL;
}

// An event that sysfs names: on each kind of core that has it, or else on the first other PMU.
static bool find_in_sysfs(struct event *event, const struct core_pmus *cores, const char *name)
{
	struct event_code code;
	bool found = false;
	for (size_t kind = 0; kind < cores->count; kind++) {
		const char *pmu = cores->items[kind].name;
		if (pmu_has_event(pmu, name) && !error_discard(pmu_encode(pmu, name, &code))) {
			set_core_code(event, cores, kind, code);
			found = true;
		}
	}
	AUTO_STRINGS string_vec pmus = pmu_names();
	VEC_EACH(pmu, &pmus) {
		if (!found && pmu_has_event(*pmu, name) &&
		    !error_discard(pmu_encode(*pmu, name, &code))) {
			set_code(event, code);
			found = true;
		}
	}
	return found;
}

static void set_quantity(struct event *event, const struct core_pmus *cores, const char *name)
{
	struct quantity quantity = quantity_here(name);
	event->is_absent = !quantity.exists;
	event->stand_in = quantity.stand_in;
	event->attr.type = PERF_TYPE_RAW;
	for (size_t kind = 0; quantity.exists && kind < cores->count; kind++) {
		uint64_t config = quantity_on(&cores->items[kind], name).config;
		set_core_code(event, cores, kind,
			      (struct event_code){ PERF_TYPE_RAW, { config }, 1 });
	}
}

static bool find_kernel_name(struct event *event, const struct core_pmus *cores, const char *name)
{
	struct event_code code = { PERF_TYPE_RAW, .scale = 1 };
	if (generic_encode(name, &code) ||
	    (*name == 'r' && spelling_number(name + 1, 16, &code.config[0]))) {
		set_code_everywhere(event, cores, code);
		return true;
	}
	if (generic_time_named(name) != TIME_NONE) {
		event->is_absent = event->is_time = true;
		set_code(event,
			 (struct event_code){ PERF_TYPE_SOFTWARE, { PERF_COUNT_SW_DUMMY }, 1 });
		return true;
	}
	if (quantity_is_known(name)) {
		set_quantity(event, cores, name);
		return true;
	}
	if (pmu_find_tracepoint(name, &code.config[0])) {
		code.type = PERF_TYPE_TRACEPOINT;
		set_code(event, code);
		return true;
	}
	return find_in_sysfs(event, cores, name);
}

static struct error *find_vendor_name(struct event *event, const struct core_pmus *cores,
				      const char *name)
{
	struct perf_event_attr *attr = &event->attr;
	struct error *err = vendor_encode(name, attr);
	if (err)
		return err;
	event->names_privilege = attr->exclude_user || attr->exclude_kernel;
	struct event_code code = { attr->type, { attr->config, attr->config1, attr->config2 }, 1 };
	for (size_t kind = 0; kind < cores->count; kind++)
		if (cores->items[kind].type == code.type || is_generic_hardware(code.type))
			set_core_code(event, cores, kind, code);
	return NULL;
}

static struct error *unknown_event(const char *name)
{
	AUTO_STRINGS string_vec names = event_names();
	struct error *err = error_new("there is no such event here");
	if (strcasestr(name, "_port") || strcasestr(name, ".port"))
		return error_hint(
			err,
			"Only Intel's big cores count ports, and 'port-*' names them on each.");
	const char *of_tracing =
		" A tracepoint needs /sys/kernel/tracing to be mounted, and readable.";
	return error_hint(spelling_suggest(err, name, &names),
			  "'perfguard stat --list' gives the names that this machine knows.%s",
			  strchr(name, ':') ? of_tracing : "");
}

// NAME[:MODIFIERS], where a tracepoint's name or one of libpfm4's may have colons of its own.
static struct error *parse_name(struct event *event, const struct core_pmus *cores, char *text,
				const char **modifiers)
{
	char *colon = strrchr(text, ':');
	AUTO_FREE char *stem = xasprintf("%.*s", (int)(colon ? colon - text : 0), text);
	if (find_kernel_name(event, cores, text))
		return NULL;
	if (colon && find_kernel_name(event, cores, stem)) {
		*modifiers = colon + 1;
		return NULL;
	}
	// Some of libpfm4's unit masks look like modifiers, and come first.
	if (colon && is_made_of(colon + 1, MODIFIERS) &&
	    (is_made_of(colon + 1, "ukhp") ||
	     error_discard(find_vendor_name(event, cores, text)))) {
		*colon = '\0';
		*modifiers = colon + 1;
	}
	struct error *err = find_vendor_name(event, cores, text);
	if (!err)
		return NULL;
	if (err->code == ENOENT) {
		error_free(err);
		return unknown_event(text);
	}
	// libpfm4 refuses an event if it does not know the kernel's name for the PMU.
	AUTO_FREE char *lower = text_to_lower(xstrdup(text));
	if (find_in_sysfs(event, cores, lower)) {
		error_free(err);
		return NULL;
	}
	AUTO_STRINGS string_vec names = event_names();
	return spelling_suggest(err, text, &names);
}

static bool misses_a_kind_of_core(const struct event *event)
{
	for (size_t kind = 0; kind < event->variant_count; kind++)
		if (!event->variants[kind].exists)
			return true;
	return false;
}

// *modifiers may point into the text, which is taken apart.
static struct error *parse_spelling(struct event *event, const struct core_pmus *cores, char *text,
				    const char **modifiers)
{
	if (text_starts_with(text, "mem:"))
		return parse_breakpoint(event, text + strlen("mem:"), modifiers);
	if (strchr(text, '/'))
		return parse_terms(event, cores, text, modifiers);
	struct error *err = parse_name(event, cores, text, modifiers);
	if (misses_a_kind_of_core(event))
		event->stand_in = "only those on the kind of core that has this event";
	return err;
}

static struct error *parse_event(const struct listed_event *spelling, const struct core_pmus *cores,
				 event_vec *out)
{
	if (out->count >= MAX_EVENTS)
		return error_new("there may be %d events at most", MAX_EVENTS);
	struct event event = { .name = xstrdup(spelling->text),
			       .joins_previous = spelling->joins_previous,
			       .scale = 1,
			       .attr.size = sizeof(event.attr) };
	AUTO_FREE char *text = xstrdup(spelling->text);
	const char *own = "";
	struct error *err = parse_spelling(&event, cores, text, &own);
	AUTO_FREE char *modifiers = xasprintf("%s%s", own, spelling->group_modifiers ?: "");
	err = err ?: apply_modifiers(&event, modifiers);
	if (err) {
		free(event.name);
		return error_wrap(err, "cannot count '%s'", spelling->text);
	}
	uint32_t type = event.attr.type;
	bool is_software = type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT;
	event.source = is_software ? SOURCE_SOFTWARE : SOURCE_HARDWARE;
	event.is_time |=
		type == PERF_TYPE_SOFTWARE && event.attr.config <= PERF_COUNT_SW_TASK_CLOCK;
	vec_push(out, event);
	return NULL;
}

static struct error *parse_pattern(const struct listed_event *spelling,
				   const struct core_pmus *cores, event_vec *out)
{
	AUTO_FREE char *pattern = xstrdup(spelling->text);
	const char *suffix = strrchr(spelling->text, ':');
	if (suffix && is_made_of(suffix + 1, MODIFIERS))
		pattern[suffix - spelling->text] = '\0';
	else
		suffix = "";
	for (char *colon; (colon = strchr(pattern, ':'));)
		*colon = '.';
	AUTO_STRINGS string_vec names = event_names();
	size_t first = out->count;
	VEC_EACH(name, &names) {
		if (fnmatch(pattern, *name, FNM_CASEFOLD) != 0)
			continue;
		AUTO_FREE char *text = xasprintf("%s%s", *name, suffix);
		struct listed_event match = *spelling;
		match.text = text;
		match.joins_previous |= spelling->is_in_group && out->count > first;
		// Some unit masks mean nothing by themselves.
		error_free(parse_event(&match, cores, out));
	}
	if (out->count == MAX_EVENTS)
		return error_new("'%s' matches too many events; there may be %d", spelling->text,
				 MAX_EVENTS);
	if (out->count == first)
		return error_wrap(unknown_event(pattern), "cannot count '%s'", spelling->text);
	return NULL;
}

struct error *events_parse(const char *list, event_vec *out)
{
	AUTO_SPELLINGS spelling_vec spellings = { 0 };
	struct core_pmus cores = pmu_cores();
	struct error *err = spelling_split(list, &spellings);
	for (size_t i = 0; !err && i < spellings.count; i++) {
		const struct listed_event *spelling = &spellings.items[i];
		err = strpbrk(spelling->text, "*?[") ? parse_pattern(spelling, &cores, out)
						     : parse_event(spelling, &cores, out);
	}
	return err;
}

string_vec event_names(void)
{
	AUTO_STRINGS string_vec all = { 0 };
	generic_list(&all);
	quantity_list(&all);
	struct core_pmus cores = pmu_cores();
	for (size_t kind = 0; kind < cores.count; kind++) {
		AUTO_STRINGS string_vec events = pmu_event_names(cores.items[kind].name);
		VEC_EACH(event, &events)
			if (!generic_encode(*event, &(struct event_code){ 0 }))
				vec_push(&all, take(event));
	}
	vendor_list(&all);
	// Kinds of core share names, and so do the models that libpfm4 has of one core.
	string_vec names = { 0 };
	AUTO_MAP struct map seen = { 0 };
	VEC_EACH(name, &all)
		if (++*map_at(&seen, hash_mix_text(0, *name)) == 1)
			vec_push(&names, take(name));
	return names;
}
