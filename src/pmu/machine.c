#include "pmu/machine.h"

#include "base/file.h"

#include <sys/utsname.h>

// Appends the value of the first "key : value" line, if there is one.
static void append_field(char **text, const char *cpuinfo, const char *key)
{
	for (const char *line = cpuinfo; line; line = strchr(line, '\n')) {
		line += *line == '\n';
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		const char *value = line + strlen(key);
		value += strspn(value, " \t");
		if (*value++ != ':')
			continue;
		value += strspn(value, " ");
		AUTO_FREE char *field = xasprintf("%.*s", (int)strcspn(value, "\n"), value);
		text_append(text, " / ", field);
		return;
	}
}

static json_t *miscount_to_json(struct miscount wrong)
{
	return json_pack("{sI sI sI sb}", "page_fault", (json_int_t)wrong.per_page_fault,
			 "interrupt", (json_int_t)wrong.per_interrupt, "noise",
			 (json_int_t)wrong.noise, "dead", wrong.is_dead);
}

// All but the seed, which changes no verdict.
static json_t *simulation_to_json(const struct simulation *simulation)
{
	if (!simulation)
		return json_null();
	const struct planted_faults *planted = &simulation->planted;
	json_int_t period = (json_int_t)simulation->interrupt_period ?: DEFAULT_INTERRUPT_PERIOD;
	json_t *settings = json_pack("{sI s[II]}", "interrupt_period", period, "skid",
				     (json_int_t)planted->skid_min, (json_int_t)planted->skid_max);
	for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++) {
		struct miscount wrong = planted->events[event];
		if (wrong.per_page_fault || wrong.per_interrupt || wrong.noise || wrong.is_dead)
			json_object_set_new(settings, simulated_event_name(event),
					    miscount_to_json(wrong));
	}
	return settings;
}

json_t *machine_identify(const struct simulation *simulation)
{
	static const char *const model_keys[] = {
		"model name",	   "cpu family", "model",	"stepping",
		"CPU implementer", "CPU part",	 "CPU variant", "CPU revision",
	};
	// The first CPU's lines are enough, and the kernel writes no more than are read.
	char cpuinfo[1024];
	file_read_into(cpuinfo, sizeof(cpuinfo), "/proc/cpuinfo");
	AUTO_FREE char *cpu = NULL, *microcode = NULL;
	for (size_t i = 0; i < LENGTH(model_keys); i++)
		append_field(&cpu, cpuinfo, model_keys[i]);
	append_field(&microcode, cpuinfo, "microcode");
	struct utsname system = { 0 };
	uname(&system);
	AUTO_FREE char *kernel = xasprintf("%s %s", system.release, system.version);
	return json_pack("{so so so so}", "cpu", json_text(cpu ?: ""), "microcode",
			 json_text(microcode ?: ""), "kernel", json_text(kernel), "simulation",
			 simulation_to_json(simulation));
}
