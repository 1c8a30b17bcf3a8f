#include "counters/simulator.h"

#include "base/exec.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>

#define TOOL "perfguard-sim"
#define PLATFORM "-amd64-linux"
// Valgrind joins a tool's name to its own folder, so this makes a name of an absolute path.
#define UP_TO_ROOT "../../../../../../../../../../../../../../../.."

// Gives the path without PLATFORM, which Valgrind adds.
static struct error *find_tool(char **out)
{
	static const char *const folders[] = { "sim/", "../lib/perfguard/" };
	AUTO_FREE char *self = file_read_link("/proc/self/exe");
	if (!self)
		return error_hint(error_os(errno, "cannot read /proc/self/exe"), "Mount /proc.");
	int length = (int)(text_base_name(self) - self);
	for (size_t i = 0; i < LENGTH(folders); i++) {
		AUTO_FREE char *file = xasprintf("%.*s%s" TOOL PLATFORM, length, self, folders[i]);
		if (access(file, X_OK) == 0) {
			file[strlen(file) - strlen(PLATFORM)] = '\0';
			*out = take(&file);
			return NULL;
		}
	}
	return error_hint(
		error_new("cannot find the simulated PMU, %.*ssim/" TOOL PLATFORM, length, self),
		"scripts/build makes it, on x86-64 with Valgrind installed. Keep it in\n"
		"sim/ beside the perfguard executable, or in ../lib/perfguard.");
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
				struct simulator *out)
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
	vec_push(&out->words, take(&valgrind));
	vec_push(&out->words, xasprintf("--tool=" UP_TO_ROOT "%s", tool));
	vec_push(&out->words, xasprintf(WIRE_PIPE_OPTION "%d", fd));
	vec_push(&out->words, settings_option(settings));
	for (size_t i = 0; i < LENGTH(options); i++)
		vec_push(&out->words, xstrdup(options[i]));
	for (; *command; command++)
		vec_push(&out->words, xstrdup(*command));
	vec_push(&out->words, NULL);
	return NULL;
}

void simulator_clear(struct simulator *simulator)
{
	VEC_EACH(word, &simulator->words)
		free(*word);
	vec_free(&simulator->words);
}
