#include "outline.h"

#include <ctype.h>
#include <limits.h>

static const struct argp common_parser = { (const struct argp_option[]){
	{ "help", '?', 0, 0, "Print the help" },
	{ "version", 'V', 0, 0, "Print the version" },
	{ 0 } } };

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

static void add_options(struct outline *outline, const struct argp *parser, const char *heading)
{
	for (const struct argp_option *row = parser->options;
	     row && (row->name || row->key || row->doc || row->group); row++) {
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
	for (const struct argp_child *child = parser->children; child && child->argp; child++)
		add_options(outline, child->argp, child->header);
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
		if (islower(*word)) // The form is a subcommand's.
			return VALUE_NONE;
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

static struct outline outline_under(const struct outline *parent, const struct command *command)
{
	const char *name = command->name;
	struct outline outline = {
		.command = command,
		.words = parent ? xasprintf("%s %s", parent->words, name) : xstrdup(name),
		.page = parent ? xasprintf("%s-%s", parent->page, name) : xstrdup(name),
	};
	add_options(&outline, command->argp, NULL);
	add_options(&outline, &common_parser, NULL);
	add_forms(&outline, command->argp->args_doc ?: "");
	for (const struct command *const *each = command->subcommands; each && *each; each++)
		if ((*each)->summary)
			vec_push(&outline.subcommands, outline_under(&outline, *each));
	return outline;
}

struct outline outline_make(const struct command *root)
{
	return outline_under(NULL, root);
}

void outline_free(struct outline *outline)
{
	VEC_EACH(subcommand, &outline->subcommands)
		outline_free(subcommand);
	VEC_EACH(form, &outline->forms)
		free(*form);
	vec_free(&outline->subcommands);
	vec_free(&outline->forms);
	vec_free(&outline->options);
	free(outline->words);
	free(outline->page);
}

const struct outline *outline_find(const struct outline *root, const char *page)
{
	if (strcmp(root->page, page) == 0)
		return root;
	VEC_EACH(subcommand, &root->subcommands) {
		const struct outline *found = outline_find(subcommand, page);
		if (found)
			return found;
	}
	return NULL;
}
