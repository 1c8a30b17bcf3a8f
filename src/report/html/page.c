#include "report/html/page.h"

// The build makes these from the files in page/ and vendor/.
extern const unsigned char page_style[], page_script[], page_licence[];

// No fetch of any kind is allowed, and no script may turn a string into markup.
#define POLICY                                                                        \
	"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; " \
	"base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

struct part {
	const char *kind;
	FILE *stream;
	char *text;
};

void page_free(struct page *page)
{
	VEC_EACH(part, &page->parts) {
		fclose((*part)->stream);
		free((*part)->text);
		free(*part);
	}
	vec_free(&page->parts);
}

FILE *page_start_part(struct page *page, const char *kind)
{
	struct part *part = *vec_push(&page->parts, xcalloc(1, sizeof(*part)));
	part->kind = kind;
	part->stream = xopen_memstream(&part->text);
	return part->stream;
}

// Only a '<' can end a script element. In JSON it stands in strings alone, which may escape it.
static void write_escaped(const char *json, FILE *out)
{
	for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1) {
		fwrite(json, 1, bracket - json, out);
		fputs("\\u003c", out);
	}
	fputs(json, out);
}

void page_write(const struct page *page, FILE *out)
{
	fprintf(out,
		"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
		"<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		"<meta name=\"generator\" content=\"perfguard " PERFGUARD_VERSION "\">\n"
		"<title>perfguard report</title>\n<style>\n%s</style>\n</head>\n<body>\n"
		"<noscript>This report is drawn by the script within it. Save the file, and open it "
		"in a browser that runs scripts; it uses no network.</noscript>\n",
		page_style);
	VEC_EACH(part, &page->parts) {
		fflush((*part)->stream);
		fprintf(out, "<script type=\"application/jsonl\" data-kind=\"%s\">\n",
			(*part)->kind);
		write_escaped((*part)->text, out);
		fputs("</script>\n", out);
	}
	fprintf(out,
		"<!-- This page includes uPlot.\n\n%s\n-->\n<script>\n%s</script>\n</body>\n</html>\n",
		page_licence, page_script);
}
