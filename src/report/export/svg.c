// A flame graph in one file. It holds no script and refers to nothing outside itself. Callers
// are on top, so that a deep graph opens on its wide boxes, not on the tips of rare stacks.
#include "base/text.h"
#include "binary/elf/system.h"
#include "report/export/flame.h"
#include "report/format.h"
#include "report/provenance.h"

// In pixels.
enum { WIDTH = 1200, MARGIN = 10, HEADING = 56, ROW = 16 };
static const double LETTER = 7.3, NARROWEST = 0.1;

struct box {
	uint64_t left, samples; // With those of its callees.
	uint64_t filled;	// By the callees placed so far.
	unsigned depth;
};

// Prints at most so many characters of printable text.
static void print_escaped(FILE *out, const char *text, size_t most)
{
	for (; *text; text++) {
		if ((*text & 0xc0) != 0x80 && !most--)
			return;
		// XML has no way to write these two.
		if (text_starts_with(text, "\xef\xbf\xbe") ||
		    text_starts_with(text, "\xef\xbf\xbf")) {
			fputc('?', out);
			text += 2;
		} else if (strchr("<>&\"'", *text)) {
			fprintf(out, "&#%d;", *text);
		} else {
			fputc(*text, out);
		}
	}
}

static int compare_siblings(const void *left, const void *right, void *context)
{
	const struct flame *flame = context;
	const struct flame_node *a = &flame->nodes.items[*(const uint32_t *)left],
				*b = &flame->nodes.items[*(const uint32_t *)right];
	return COMPARE(a->parent, b->parent)
		       ?: strcmp(flame->labels.items[a->label], flame->labels.items[b->label]);
}

// The first box is that of all samples, and a node's is one further on than the node.
static struct box *lay_out(const struct flame *flame)
{
	size_t count = flame->nodes.count;
	struct box *boxes = xcalloc(count + 1, sizeof(*boxes));
	AUTO_FREE uint32_t *order = xcalloc(count, sizeof(*order));
	for (size_t i = count; i--;) {
		boxes[i + 1].samples += flame->nodes.items[i].samples;
		boxes[flame->nodes.items[i].parent + 1].samples += boxes[i + 1].samples;
		order[i] = i;
	}
	qsort_r(order, count, sizeof(*order), compare_siblings, (void *)flame);
	for (size_t i = 0; i < count; i++) {
		struct box *box = &boxes[order[i] + 1];
		struct box *caller = &boxes[flame->nodes.items[order[i]].parent + 1];
		box->left = caller->left + caller->filled;
		box->depth = caller->depth + 1;
		caller->filled += box->samples;
	}
	return boxes;
}

static double pixels(uint64_t samples, uint64_t all)
{
	return (WIDTH - 2 * MARGIN) * (double)samples / (double)MAX(all, 1);
}

// Blue for the kernel and the unknown, yellow for the language's runtime, and red for the rest.
static void print_colour(FILE *out, const char *label)
{
	AUTO_FREE char *file = xasprintf("%.*s", (int)strcspn(label, "!"), label);
	unsigned shade = hash_mix_text(0, label) % 50;
	if (file[0] == '[')
		fprintf(out, "#%02x%02xf0", 130 + shade, 170 + shade);
	else if (system_has_module(file))
		fprintf(out, "#f0%02x%02x", 190 + shade / 2, 70 + shade);
	else
		fprintf(out, "#f5%02x%02x", 110 + shade, 80 + shade / 2);
}

static void print_box(FILE *out, const struct box *box, const char *label, uint64_t all, unsigned y)
{
	double x = MARGIN + pixels(box->left, all), width = pixels(box->samples, all);
	fputs("<g><title>", out);
	print_escaped(out, label, SIZE_MAX);
	fprintf(out, " (%s sample%s, %.2f%%)</title>", COUNT(box->samples),
		text_plural(box->samples), 100 * (double)box->samples / (double)all);
	double gap = MIN(1, width / 4); // Or neighbours of one colour would look like one box.
	fprintf(out, "<rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"", x, y,
		width - gap, ROW - 1);
	print_colour(out, label);
	fputs("\"/>", out);
	size_t room = (size_t)(MAX(width - 4, 0) / LETTER);
	if (room >= 3) {
		const char *function = strchr(label, '!');
		const char *shown = function && strlen(label) > room ? function + 1 : label;
		bool is_cut = strlen(shown) > room;
		fprintf(out, "<text x=\"%.2f\" y=\"%u\">", x + 3, y + ROW - 5);
		print_escaped(out, shown, is_cut ? room - 2 : room);
		fputs(is_cut ? "..</text>" : "</text>", out);
	}
	fputs("</g>\n", out);
}

static void print_flame(FILE *out, const struct flame *flame, const char *title)
{
	AUTO_FREE struct box *boxes = lay_out(flame);
	uint64_t all = boxes[0].samples;
	unsigned deepest = 0;
	for (size_t i = 0; i <= flame->nodes.count; i++)
		if (pixels(boxes[i].samples, all) >= NARROWEST)
			deepest = MAX(deepest, boxes[i].depth);
	unsigned height = HEADING + (deepest + 1) * ROW + MARGIN;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"12\">\n"
		"<style>svg { width: 100%%; height: auto } g:hover rect { stroke: black }</style>\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n"
		"<text x=\"%d\" y=\"24\" font-weight=\"bold\">",
		WIDTH, height, WIDTH, height, MARGIN);
	print_escaped(out, title, SIZE_MAX);
	fprintf(out, "</text>\n<text x=\"%d\" y=\"42\" fill=\"#555\">%s</text>\n", MARGIN,
		all ? "Each box lies under its caller, as wide as its share of the samples. "
		      "Red is the program, yellow its runtime, and blue the kernel or unknown."
		    : "There are no samples to draw.");
	for (size_t i = 0; i <= flame->nodes.count; i++)
		if (pixels(boxes[i].samples, all) >= NARROWEST)
			print_box(out, &boxes[i],
				  i ? flame->labels.items[flame->nodes.items[i - 1].label] : "all",
				  all, HEADING + boxes[i].depth * ROW);
	fputs("</svg>\n", out);
}

struct merged_stacks {
	struct flame flame;
	uint64_t incidents;
};

static void start(struct report *report)
{
	report->state = xcalloc(1, sizeof(struct merged_stacks));
}

static void add(struct report *report, struct incident **incident)
{
	struct merged_stacks *merged = report->state;
	flame_add_tree(&merged->flame, &(*incident)->tree);
	merged->incidents++;
}

static void finish(struct report *report)
{
	AUTO_FREE struct merged_stacks *merged = report->state;
	AUTO_FREE char *title = xasprintf("The samples of %s incident%s", COUNT(merged->incidents),
					  text_plural(merged->incidents));
	print_flame(report->out, &merged->flame, title);
	flame_free(&merged->flame);
}

static void print_recordings(struct report *report, const recording_vec *recordings)
{
	CLEANUP(flame_free) struct flame flame = { 0 };
	flame_add_recordings(&flame, recordings);
	bool is_simulated = false;
	VEC_EACH(recording, recordings)
		is_simulated |= (*recording)->source == SOURCE_SIMULATED;
	AUTO_FREE char *title =
		recordings->count == 1
			? provenance_summary(recordings->items[0])
			: xasprintf("The samples of %zu recordings%s", recordings->count,
				    is_simulated ? ", some or all simulated" : "");
	print_flame(report->out, &flame, title);
}

const struct format svg_format = {
	.name = "svg",
	.start = start,
	.add = add,
	.finish = finish,
	.print_recordings = print_recordings,
};
