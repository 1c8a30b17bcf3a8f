#include "pmu/machine.h"

#include "base/file.h"

#include <string.h>
#include <sys/utsname.h>

// Appends the value of the first "key : value" line, if there is one.
static void append_field(char *text, size_t size, const char *cpuinfo, const char *key)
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
		size_t used = strlen(text);
		snprintf(text + used, size - used, "%s%.*s", used ? " / " : "",
			 (int)strcspn(value, "\n"), value);
		return;
	}
}

struct machine_identity machine_identify(void)
{
	static const char *const model_keys[] = {
		"model name",	   "cpu family", "model",	"stepping",
		"CPU implementer", "CPU part",	 "CPU variant", "CPU revision",
	};
	struct machine_identity machine = { 0 };
	// The first CPU's lines are enough, and the kernel writes no more than are read.
	char cpuinfo[1024];
	file_read_into(cpuinfo, sizeof(cpuinfo), "/proc/cpuinfo");
	for (size_t i = 0; i < LENGTH(model_keys); i++)
		append_field(machine.cpu, sizeof(machine.cpu), cpuinfo, model_keys[i]);
	append_field(machine.microcode, sizeof(machine.microcode), cpuinfo, "microcode");
	struct utsname system;
	if (uname(&system) == 0)
		snprintf(machine.kernel, sizeof(machine.kernel), "%s %s", system.release,
			 system.version);
	return machine;
}
