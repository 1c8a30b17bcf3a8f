#include "outline.h"

#include <ctype.h>
#include <limits.h>

static enum value_kind kind_of(const char *placeholder)
{
	static const struct {
		const char *placeholder;
		enum value_kind kind;
	} known[] = {
		{ "FILE", VALUE_FILE },	    { "STORE", VALUE_FILE }, { "PROFILE", VALUE_FILE },
		{ "MODEL", VALUE_FILE },    { "NEW", VALUE_FILE },   { "OUTPUT", VALUE_FILE },
		{ "DIR", VALUE_FOLDER },    { "PID", VALUE_PID },    { "EVENT", VALUE_EVENTS },
		{ "EVENTS", VALUE_EVENTS },
	};
	if (!placeholder)
		return VALUE_NONE;
	if (islower(*placeholder) && strchr(placeholder, '|'))
		return VALUE_CHOICE;
	for (size_t i = 0; i < LENGTH(known); i++)
		if (strcmp(placeholder, known[i].placeholder) == 0)
			return known[i].kind;
	return VALUE_OTHER;
}

static void add_options(struct outline *outline, const struct argp_option *row, const char *heading)
{
	for (; row->key || row->doc; row++) {
		if (!row->name && !row->key) {
			heading = row->doc;
		} else if (!(row->flags & OPTION_HIDDEN)) {
			bool has_letter = row->key > 0 && row->key <= CHAR_MAX && isprint(row->key);
			struct outline_option option = {
				.name = row->name,
				.letter = has_letter ? row->key : 0,
				.placeholder = row->arg,
				.help = row->doc ?: "",
				.heading = heading && *heading ? heading : NULL,
				.value = kind_of(row->arg),
			};
			vec_push(&outline->options, option);
		}
	}
}

static bool takes_value(const struct outline *outline, const char *word)
{
	VEC_EACH(option, &outline->options) {
		bool named = word[1] == '-' ? option->name && strcmp(word + 2, option->name) == 0
					    : word[1] == option->letter;
		if (named)
			return option->value != VALUE_NONE;
	}
	return false;
}

// The first word of the form that is neither an option nor an option's value decides.
static enum value_kind operand_of(const struct outline *outline, const char *form)
{
	AUTO_FREE char *copy = xstrdup(form);
	bool is_value = false;
	for (char *rest = copy, *word; (word = strtok_r(rest, " []", &rest));) {
		if (strcmp(word, "--") == 0)
			return VALUE_PROGRAM;
		if (*word != '-' && !is_value)
			return kind_of(word) == VALUE_PID ? VALUE_PID : VALUE_FILE;
		is_value = *word == '-' && takes_value(outline, word);
	}
	return VALUE_NONE;
}

static void add_forms(struct outline *outline, const char *usage)
{
	AUTO_FREE char *copy = xstrdup(usage);
	for (char *rest = copy, *form; (form = strsep(&rest, "\n"));) {
		vec_push(&outline->forms, xstrdup(form));
		enum value_kind operand =
			outline->command->run ? operand_of(outline, form) : VALUE_NONE;
		if (outline->operand == VALUE_NONE)
			outline->operand = operand;
		else if (operand != VALUE_NONE && operand != outline->operand)
			outline->operand = VALUE_FILE_OR_PROGRAM;
	}
}

// Takes ownership of words.
static struct outline outline_of(const struct command *command, char *words)
{
	struct outline outline = { .command = command, .words = words, .page = xstrdup(words) };
	for (char *space = outline.page; (space = strchr(space, ' '));)
		*space = '-';
	for (const struct option_table *table = &command->options; table; table = table->next) {
		AUTO_FREE struct argp_option *rows = option_rows_for_argp(table);
		add_options(&outline, rows, table->heading);
	}
	add_options(&outline, command_common_argp.options, NULL);
	add_forms(&outline, command->usage ?: "");
	for (const struct command *const *each = command->subcommands; each && *each; each++)
		if ((*each)->summary)
			vec_push(&outline.subcommands, *each);
	return outline;
}

outline_vec outline_make_all(void)
{
	outline_vec outlines = { 0 };
	vec_push(&outlines, outline_of(&perfguard_command, xstrdup(perfguard_command.name)));
	for (size_t i = 0; i < outlines.count; i++) {
		struct outline parent = outlines.items[i]; // A copy, since the list grows.
		VEC_EACH(each, &parent.subcommands) {
			char *words = xasprintf("%s %s", parent.words, (*each)->name);
			vec_push(&outlines, outline_of(*each, words));
		}
	}
	return outlines;
}

void outline_free_all(outline_vec *outlines)
{
	VEC_EACH(outline, outlines) {
		VEC_EACH(form, &outline->forms)
			free(*form);
		vec_free(&outline->subcommands);
		vec_free(&outline->forms);
		vec_free(&outline->options);
		free(outline->words);
		free(outline->page);
	}
	vec_free(outlines);
}
