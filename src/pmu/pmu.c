#include "pmu/pmu.h"

#include "base/file.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <linux/perf_event.h>

#define PMU_FOLDER "%s/bus/event_source/devices"

enum { LINE_SIZE = 1024 };

static const char *sysfs(void)
{
	return getenv("SYSFS_PATH") ?: "/sys";
}

static bool read_line(char line[LINE_SIZE], const char *pmu, const char *folder, const char *file)
{
	if (!file_read_into(line, LINE_SIZE, PMU_FOLDER "/%s/%s/%s", sysfs(), pmu, folder, file))
		return false;
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static bool read_type(const char *pmu, uint32_t *type)
{
	char line[LINE_SIZE];
	if (!read_line(line, pmu, ".", "type"))
		return false;
	*type = strtoul(line, NULL, 10);
	return true;
}

// Reads a list such as 0-3,8.
static cpu_set_t parse_ranges(char *text)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	for (char *range, *end; (range = strsep(&text, ",")) && *range;) {
		unsigned long first = strtoul(range, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, NULL, 10) : first;
		for (unsigned long i = first; i <= last && i < CPU_SETSIZE; i++)
			CPU_SET(i, &set);
	}
	return set;
}

cpu_set_t pmu_online_cpus(void)
{
	char line[LINE_SIZE];
	if (!file_read_into(line, sizeof(line), "/sys/devices/system/cpu/online"))
		snprintf(line, sizeof(line), "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
	return parse_ranges(line);
}

// Leaves out ".", "..", and an event's side files, such as NAME.scale.
static int is_plain(const struct dirent *entry)
{
	return !strchr(entry->d_name, '.');
}

static string_vec list_folder(const char *pmu, const char *folder)
{
	AUTO_FREE char *path = xasprintf(PMU_FOLDER "/%s/%s", sysfs(), pmu, folder);
	string_vec names = { 0 };
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_plain, alphasort);
	for (int i = 0; i < count; i++) {
		vec_push(&names, xstrdup(entries[i]->d_name));
		free(entries[i]);
	}
	return names;
}

string_vec pmu_names(void)
{
	return list_folder(".", ".");
}

string_vec pmu_event_names(const char *pmu)
{
	return list_folder(pmu, "events");
}

bool pmu_has_event(const char *pmu, const char *event)
{
	char line[LINE_SIZE];
	return !strpbrk(event, "./") && read_line(line, pmu, "events", event);
}

static int first_cpu(const struct core_pmu *pmu)
{
	int cpu = 0;
	while (cpu < CPU_SETSIZE && !CPU_ISSET(cpu, &pmu->cpus))
		cpu++;
	return cpu;
}

static int compare_cores(const void *a, const void *b)
{
	return first_cpu(a) - first_cpu(b);
}

struct core_pmus pmu_cores(void)
{
	struct core_pmus cores = { 0 };
	AUTO_STRINGS string_vec names = pmu_names();
	VEC_EACH(name, &names) {
		char line[LINE_SIZE];
		struct core_pmu core = { 0 };
		if (read_line(line, *name, ".", "cpus"))
			core.cpus = parse_ranges(line);
		else if (strcmp(*name, "cpu") == 0)
			core.cpus = pmu_online_cpus();
		if (!CPU_COUNT(&core.cpus) || cores.count == MAX_CORE_PMUS)
			continue;
		snprintf(core.name, sizeof(core.name), "%s", *name);
		if (read_line(line, *name, "caps", "pmu_name"))
			snprintf(core.design, sizeof(core.design), "%.63s", line);
		if (read_type(*name, &core.type))
			cores.items[cores.count++] = core;
	}
	qsort(cores.items, cores.count, sizeof(*cores.items), compare_cores);
	return cores;
}

struct cpu_model pmu_cpu_model(void)
{
	enum { VENDOR_AMD = 2 };
	unsigned vendor = 0, family = 0, model = 0;
	char line[LINE_SIZE];
	file_read_into(line, sizeof(line), "%s/devices/system/cpu/modalias", sysfs());
	sscanf(line, "cpu:type:x86,ven%4xfam%4xmod%4x", &vendor, &family, &model);
	return (struct cpu_model){ vendor == VENDOR_AMD, family, model };
}

bool pmu_counts_whole_core(uint32_t type, uint64_t config)
{
	enum { ANY_THREAD = 1 << 21 };
	return type == PERF_TYPE_RAW && config & ANY_THREAD;
}

unsigned pmu_most_precision(void)
{
	// Opening proves nothing: Arm's driver accepts any level, and ignores it.
	uint32_t type;
	if (read_type("ibs_op", &type))
		return 2;
	char line[LINE_SIZE];
	struct core_pmus cores = pmu_cores();
	if (!cores.count || !read_line(line, cores.items[0].name, "caps", "max_precise"))
		return 0;
	return MIN(strtoul(line, NULL, 10), 3);
}

static int config_index(const char *name)
{
	static const char *const names[] = { "config", "config1", "config2" };
	return TEXT_INDEX(name, names);
}

// A format such as config:0-7,32-35 says where the value's bits go, from the lowest up.
static bool deposit(char *format, uint64_t value, struct event_code *code)
{
	int index = config_index(strsep(&format, ":"));
	if (index < 0 || !format)
		return false;
	cpu_set_t bits = parse_ranges(format);
	for (unsigned bit = 0; bit < 64; bit++) {
		if (!CPU_ISSET(bit, &bits))
			continue;
		code->config[index] = (code->config[index] & ~(1ULL << bit)) | (value & 1) << bit;
		value >>= 1;
	}
	return value == 0;
}

static struct error *unknown_term(const char *pmu, const char *term)
{
	AUTO_STRINGS string_vec names = list_folder(pmu, "format");
	AUTO_VEC string_vec events = pmu_event_names(pmu);
	VEC_EACH(event, &events)
		vec_push(&names, *event);
	return error_hint(spelling_suggest(error_new("%s has no event or term '%s'", pmu, term),
					   term, &names),
			  "Those that it has are listed under " PMU_FOLDER "/%s.", sysfs(), pmu);
}

static struct error *apply_term(const char *pmu, char *term, struct event_code *code)
{
	char format[LINE_SIZE];
	const char *name = strsep(&term, "=");
	uint64_t value = 1;
	if (term && !spelling_number(term, 0, &value))
		return error_new("%s takes a number, not '%s'", name, term);
	if (!term && *name == 'r' && spelling_number(name + 1, 16, &code->config[0]))
		return NULL;
	int index = config_index(name);
	if (index >= 0)
		code->config[index] = value;
	else if (strcmp(name, "period") == 0 || strcmp(name, "freq") == 0)
		return NULL; // How often to sample is the command's to say.
	else if (!read_line(format, pmu, "format", name))
		return unknown_term(pmu, name);
	else if (!deposit(format, value, code))
		return error_new("%s does not fit in %s's %s", term ?: "1", pmu, name);
	return NULL;
}

static struct error *apply_event(const char *pmu, const char *event, struct event_code *code)
{
	char line[LINE_SIZE];
	AUTO_FREE char *scale_file = xasprintf("%s.scale", event);
	if (read_line(line, pmu, "events", scale_file))
		code->scale = strtod(line, NULL);
	if (!read_line(line, pmu, "events", event))
		return error_os(errno, "cannot read %s's event %s", pmu, event);
	struct error *err = NULL;
	for (char *rest = line, *term; !err && (term = strsep(&rest, ","));)
		err = apply_term(pmu, term, code);
	return err;
}

struct error *pmu_encode(const char *pmu, const char *terms, struct event_code *out)
{
	struct event_code code = { .scale = 1 };
	if (!read_type(pmu, &code.type)) {
		AUTO_STRINGS string_vec names = pmu_names();
		struct error *err = error_new("this machine has no PMU named '%s'", pmu);
		return error_hint(spelling_suggest(err, pmu, &names),
				  "'perfguard doctor' says what it has.");
	}
	AUTO_FREE char *copy = xstrdup(terms);
	for (char *rest = copy, *term; (term = strsep(&rest, ","));) {
		term += strspn(term, " ");
		if (!*term)
			continue;
		struct error *err = pmu_has_event(pmu, term) ? apply_event(pmu, term, &code)
							     : apply_term(pmu, term, &code);
		if (err)
			return err;
	}
	*out = code;
	return NULL;
}

bool pmu_find_tracepoint(const char *name, uint64_t *id)
{
	static const char *const mounts[] = { "kernel/tracing", "kernel/debug/tracing" };
	const char *colon = strchr(name, ':');
	char line[32];
	for (size_t i = 0; colon && i < LENGTH(mounts); i++) {
		if (file_read_into(line, sizeof(line), "%s/%s/events/%.*s/%s/id", sysfs(),
				   mounts[i], (int)(colon - name), name, colon + 1)) {
			*id = strtoull(line, NULL, 10);
			return true;
		}
	}
	return false;
}
