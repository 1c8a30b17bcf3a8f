#include "shells.h"

static const struct {
	const char *name, *zsh_action;
} completers[] = {
	[VALUE_NONE] = { "none" },
	[VALUE_FILE] = { "file", "_files" },
	[VALUE_FOLDER] = { "folder", "_files -/" },
	[VALUE_PID] = { "pid", "_pids" },
	[VALUE_EVENTS] = { "events", "_perfguard_events" },
	[VALUE_PROGRAM] = { "program" },
	[VALUE_FILE_OR_PROGRAM] = { "file-or-program" },
	[VALUE_OTHER] = { "other", " " },
};

// For use between single quotes. Each of the special characters gets a backslash.
static void print_escaped(const char *text, const char *special)
{
	for (; *text; text++) {
		if (strchr(special, *text))
			putchar('\\');
		if (*text == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*text);
	}
}

static void print_bash_option(const struct outline_option *option, const char *spelling)
{
	printf("            ['%s']='", spelling);
	print_escaped(option->value == VALUE_CHOICE ? option->placeholder
						    : completers[option->value].name,
		      "");
	puts("'");
}

static void print_zsh_value(const struct outline_option *option)
{
	putchar(':');
	if (option->value != VALUE_CHOICE) {
		print_escaped(option->placeholder, "\\:");
		printf(":%s", completers[option->value].zsh_action);
		return;
	}
	fputs("value:(", stdout);
	for (const char *c = option->placeholder; *c; c++)
		putchar(*c == '|' ? ' ' : *c);
	putchar(')');
}

// argp's tables do not say which options may be repeated, so any that takes a value may be.
static void print_zsh_option(const struct outline_option *option, const char *spelling)
{
	if (option->value == VALUE_NONE)
		printf("            '%s[", spelling);
	else
		printf("            '*%s%c[", spelling, spelling[1] == '-' ? '=' : '+');
	print_escaped(option->help, "\\[]:");
	putchar(']');
	if (option->value != VALUE_NONE)
		print_zsh_value(option);
	puts("'");
}

static void print_options(const struct outline *outline,
			  void (*print)(const struct outline_option *, const char *spelling))
{
	puts("        flags=(");
	VEC_EACH(option, &outline->options) {
		if (option->letter)
			print(option, (char[]){ '-', option->letter, '\0' });
		if (option->name) {
			AUTO_FREE char *spelling = xasprintf("--%s", option->name);
			print(option, spelling);
		}
	}
	puts("        )");
}

void shells_print_bash(const struct outline *outline)
{
	printf("    '%s')\n        subcommands=(", outline->words);
	VEC_EACH(each, &outline->subcommands)
		printf(" '%s'", (*each)->name);
	printf(" )\n        operand=%s\n", completers[outline->operand].name);
	print_options(outline, print_bash_option);
	puts("        ;;");
}

void shells_print_zsh(const struct outline *outline)
{
	printf("    '%s')\n        subcommands=(\n", outline->words);
	VEC_EACH(each, &outline->subcommands) {
		printf("            '%s:", (*each)->name);
		print_escaped((*each)->summary, "\\");
		puts("'");
	}
	printf("        )\n        operand=%s\n", completers[outline->operand].name);
	print_options(outline, print_zsh_option);
	puts("        ;;");
}
