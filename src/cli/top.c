#include "cli/command.h"
#include "model/store/writer.h"
#include "report/top/screen.h"

static const char *store_path = DEFAULT_STORE;

static int run(void)
{
	if (isatty(STDOUT_FILENO) && isatty(STDIN_FILENO))
		return command_finish(screen_show(store_path));
	struct error *err = error_new("top needs a terminal, and standard %s is not one",
				      isatty(STDOUT_FILENO) ? "input" : "output");
	return command_finish(
		error_hint(err, "For a file or a pipe, use 'perfguard report'. Over ssh, add -t."));
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch a guarded program live",
	.usage = "[STORE]",
	.description =
		"Show each type's rate, latency and threshold, the units that are overrunning now, and recent incidents.\v"
		"The default STORE is " DEFAULT_STORE
		". Up and Down choose an incident, and Enter opens it; t shows all types; w takes percentiles of the whole run; q goes back, or quits.",
	.operands = { .only = &store_path,
		      .if_several = "name one store; 'perfguard report' takes several" },
	.run = run,
};
