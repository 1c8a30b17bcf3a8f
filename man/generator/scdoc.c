#include "scdoc.h"

#include "base/text.h"

#include <ctype.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static void print_span(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (strchr("\\*_+", text[i]))
			putchar('\\');
		putchar(text[i] == '\n' ? ' ' : text[i]);
	}
}

static void print_text(const char *text)
{
	print_span(text, strlen(text));
}

// Ends it with a full stop, which the tables leave out.
static void print_paragraph(const char *text)
{
	if (*text && strchr("#-`[]|;", *text)) // These begin headings, lists, tables and the like.
		putchar('\\');
	print_text(text);
	puts(*text && text[strlen(text) - 1] != '.' ? ".\n" : "\n");
}

// What is typed as it stands is bold, and placeholders are underlined.
static void print_syntax(const char *text)
{
	while (*text) {
		size_t literal = strspn(text, "abcdefghijklmnopqrstuvwxyz-");
		size_t placeholder = strspn(text, CAPITALS "_");
		const char *mark = literal ? "*" : placeholder ? "_" : "";
		size_t length = literal ?: placeholder ?: 1;
		fputs(mark, stdout);
		print_span(text, length);
		fputs(mark, stdout);
		text += length;
	}
}

static void print_head(const struct outline *outline)
{
	const char *summary = outline->command->summary;
	printf("%s(1) \"%s\" \"perfguard manual\"\n\n", outline->page, argp_program_version);
	printf("# NAME\n\n%s - %c", outline->page, tolower(*summary));
	print_text(summary + 1);
	puts("\n\n# SYNOPSIS\n");
	VEC_EACH(form, &outline->forms) {
		printf("*%s* %s", outline->words, outline->command->run ? "[_OPTION_...] " : "");
		print_syntax(*form);
		puts(form == vec_last(&outline->forms) ? "\n" : "++");
	}
}

static void print_subcommands(const struct outline *outline)
{
	puts("# COMMANDS\n");
	VEC_EACH(each, &outline->subcommands) {
		printf("*%s-%s*(1)\n\t", outline->page, (*each)->name);
		print_paragraph((*each)->summary);
	}
}

static void print_option(const struct outline_option *option)
{
	if (option->letter)
		printf("*-%c*%s", option->letter, option->name ? ", " : "");
	if (option->name)
		printf("*--%s*", option->name);
	if (option->placeholder) {
		putchar(option->name ? '=' : ' ');
		print_syntax(option->placeholder);
	}
	fputs("\n\t", stdout);
	print_paragraph(option->help);
}

// A heading reads "Title:" or "Title (a note):". scdoc hands the title to roff as it is.
static void print_heading(const char *heading)
{
	const char *note = strstr(heading, " ("), *note_end = strrchr(heading, ')');
	const char *title_end = note ?: strchrnul(heading, ':');
	fputs("## ", stdout);
	for (const char *c = heading; c < title_end; c++) {
		if (*c == '\\' || *c == '"')
			fputs(*c == '"' ? "\\(dq" : "\\e", stdout);
		else
			putchar(*c);
	}
	puts("\n");
	if (note && note_end > note) {
		AUTO_FREE char *text = xasprintf("%.*s", (int)(note_end - note - 2), note + 2);
		print_paragraph(text);
	}
}

static void print_options(const struct outline *outline)
{
	puts("# OPTIONS\n");
	VEC_EACH(option, &outline->options)
		if (!option->heading)
			print_option(option);
	const char *heading = NULL;
	VEC_EACH(option, &outline->options) {
		if (!option->heading)
			continue;
		if (option->heading != heading)
			print_heading(option->heading);
		heading = option->heading;
		print_option(option);
	}
}

static void print_prose(const char *prose, const char *end, const char *doc_folder)
{
	static const char mark[] = "@DOCDIR@";
	while (prose < end) {
		if (text_starts_with(prose, mark)) {
			print_text(doc_folder);
			prose += strlen(mark);
		} else {
			putchar(*prose++);
		}
	}
}

void scdoc_print_page(const struct outline *outline, const char *prose, const char *doc_folder)
{
	const char *end = prose + strlen(prose);
	const char *second_section = strstr(prose, "\n# ") ?: end;
	print_head(outline);
	print_prose(prose, second_section, doc_folder);
	putchar('\n');
	if (outline->subcommands.count)
		print_subcommands(outline);
	print_options(outline);
	const char *exits = command_describe_exits(outline->command);
	if (exits) {
		puts("# EXIT STATUS\n");
		print_paragraph(exits);
	}
	print_prose(second_section, end, doc_folder);
}
