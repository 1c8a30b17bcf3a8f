#include "pmu/simulator.h"

#include "base/exec.h"
#include "base/home.h"

#include <errno.h>
#include <stdio.h>

#define TOOL "sim/perfguard-sim"
#define PLATFORM "-amd64-linux"
// Valgrind joins a tool's name to its own folder, so this makes a name of an absolute path.
#define UP_TO_ROOT "../../../../../../../../../../../../../../../.."

// Gives the path without PLATFORM, which Valgrind adds.
static struct error *find_tool(char **out)
{
	AUTO_FREE char *home = NULL;
	struct error *err = home_find(&home);
	if (err)
		return err;
	AUTO_FREE char *file = xasprintf("%s/" TOOL PLATFORM, home);
	if (access(file, X_OK) < 0)
		return error_hint(
			error_os(errno, "cannot find the simulated PMU, %s", file),
			"It is built on x86-64, if Valgrind is installed. Build or install perfguard again.");
	*out = xasprintf("%s/" TOOL, home);
	return NULL;
}

static struct error *find_valgrind(char **out)
{
	// Debian's `valgrind` is a script that changes the program's environment on its way.
	static const char *const names[] = { "/usr/bin/valgrind.bin", "/usr/bin/valgrind",
					     "valgrind" };
	for (size_t i = 0; i < LENGTH(names); i++) {
		AUTO_FREE char *path = NULL;
		if (exec_search(names[i], &path) == 0) {
			*out = take(&path);
			return NULL;
		}
	}
	return error_hint(error_new("the simulated PMU needs Valgrind, which is not installed"),
			  "Install the package valgrind.");
}

static char *settings_option(const struct wire_settings *settings)
{
	char hex[2 * sizeof(*settings) + 1];
	for (size_t i = 0; i < sizeof(*settings); i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)settings)[i]);
	return xasprintf(WIRE_SETTINGS_OPTION "%s", hex);
}

struct error *simulator_prepare(const struct wire_settings *settings, int fd, char **command,
				string_vec *out)
{
	static const char *const options[] = {
		"--command-line-only=yes",
		"--quiet",
		"--vgdb=no",
		"--trace-children=yes",
		"--fair-sched=try",
		"--max-threads=1100",
		"--",
	};
	AUTO_FREE char *tool = NULL;
	AUTO_FREE char *valgrind = NULL;
	struct error *err = find_valgrind(&valgrind) ?: find_tool(&tool);
	if (err)
		return err;
	vec_push(out, take(&valgrind));
	vec_push(out, xasprintf("--tool=" UP_TO_ROOT "%s", tool));
	vec_push(out, xasprintf(WIRE_PIPE_OPTION "%d", fd));
	vec_push(out, settings_option(settings));
	for (size_t i = 0; i < LENGTH(options); i++)
		vec_push(out, xstrdup(options[i]));
	for (; *command; command++)
		vec_push(out, xstrdup(*command));
	vec_push(out, NULL);
	return NULL;
}
