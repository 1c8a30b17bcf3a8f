// Fills in a man page or a completion script from the table of commands, and prints it.
// It runs during the build, and is not installed.
#include "base/file.h"
#include "scdoc.h"
#include "shells.h"

enum { MOST_SOURCE_BYTES = 1 << 20 };

static struct error *print_page(const outline_vec *outlines, const char *prose, const char *page,
				const char *doc_folder)
{
	VEC_EACH(outline, outlines) {
		if (strcmp(outline->page, page) == 0) {
			scdoc_print_page(outline, prose, doc_folder);
			return NULL;
		}
	}
	return error_new("no listed command has the page %s", page);
}

static struct error *print_script(const outline_vec *outlines, const char *script,
				  void (*print_branch)(const struct outline *))
{
	static const char mark[] = "    # @COMMANDS@\n";
	const char *place = strstr(script, mark);
	if (!place)
		return error_new("the script has no line for @COMMANDS@");
	fwrite(script, 1, place - script, stdout);
	VEC_EACH(outline, outlines)
		print_branch(outline);
	fputs(place + strlen(mark), stdout);
	return NULL;
}

static struct error *generate(const outline_vec *outlines, int argc, char **argv)
{
	bool is_page = argc == 5 && strcmp(argv[1], "page") == 0;
	bool is_bash = argc == 3 && strcmp(argv[1], "bash") == 0;
	bool is_zsh = argc == 3 && strcmp(argv[1], "zsh") == 0;
	if (!is_page && !is_bash && !is_zsh)
		return error_new("give 'page SOURCE NAME DOCDIR', 'bash SOURCE' or 'zsh SOURCE'");
	AUTO_FREE char *source = NULL;
	size_t size;
	struct error *err = file_read(argv[2], MOST_SOURCE_BYTES, &source, &size);
	if (err)
		return err;
	if (is_page)
		return print_page(outlines, source, argv[3], argv[4]);
	return print_script(outlines, source, is_bash ? shells_print_bash : shells_print_zsh);
}

int main(int argc, char **argv)
{
	outline_vec outlines = outline_make_all();
	struct error *err = generate(&outlines, argc, argv);
	outline_free_all(&outlines);
	return command_finish(err);
}
