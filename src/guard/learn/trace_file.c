#include "guard/learn/trace_file.h"

#include "base/text.h"
#include "binary/elf/system.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <zlib.h>

#define MAGIC "perfguard-trace"

enum {
	LONGEST_LINE = 16 * SPAN_CALLS,
	MOST_BYTES = 512 << 20, // In memory. The collector stops at a third of that.
};

DEFINE_AUTO(gzFile, gzclose)

// A replay needs each module that is listed, so those that nothing ran in are left out. Returns the
// number of each in the file, plus one.
static uint32_t *write_modules(const struct traces *traces, gzFile out)
{
	const struct catalog *catalog = traces->catalog;
	uint32_t *numbers = xcalloc(catalog->modules.count, sizeof(*numbers)), count = 0;
	VEC_EACH(stream, &traces->streams)
		numbers[stream->executable] = true;
	for (const struct node *node = traces->nodes.items + 1; node <= vec_last(&traces->nodes);
	     node++) {
		if (node->returns_to.module != NO_MODULE)
			numbers[node->returns_to.module] = true;
		if (!node_is_event(node))
			numbers[catalog_start(catalog, node->function).module] = true;
	}
	for (size_t i = 0; i < catalog->modules.count; i++) {
		const struct image *image = catalog->modules.items[i].image;
		numbers[i] = numbers[i] || system_is_libc(image->path) ? ++count : 0;
		if (numbers[i])
			gzprintf(out, "module %s %s\n", module_id_text(&image->id).text,
				 image->path);
	}
	return numbers;
}

static void write_node(const struct traces *traces, const struct node *node,
		       const uint32_t *modules, gzFile out)
{
	struct location site = node->returns_to;
	gzprintf(out, "node %x %x %x %x %x %x ", node->parent,
		 site.module == NO_MODULE ? 0 : modules[site.module], site.address,
		 node->frame_size, node->frame_varies, node->is_called);
	if (node_is_event(node)) {
		gzprintf(out, "0 %s\n", call_name(node_call(node)));
	} else {
		struct location start = catalog_start(traces->catalog, node->function);
		gzprintf(out, "%x %x\n", modules[start.module], start.address);
	}
}

static void write_span(const struct traces *traces, const struct span *span, char *line, gzFile out)
{
	gzprintf(out, "span %x %x %" PRIx64 " %x %x", span->arrival, span->follows_gap,
		 (uint64_t)MIN(span->busy_ticks, 1e18F), span->outcome, span->event);
	// There may be tens of millions, which printf would take seconds over.
	char *start = line + LONGEST_LINE;
	*--start = '\n';
	for (uint32_t i = span->call_count; i--; *--start = ' ') {
		uint32_t node = span_calls(traces, span)[i];
		do
			*--start = "0123456789abcdef"[node % 16];
		while (node /= 16);
	}
	gzwrite(out, start, line + LONGEST_LINE - start);
}

struct error *trace_file_save(const struct traces *traces, double ticks_per_ns,
			      const char *launcher, const char *path)
{
	gzFile out = gzopen(path, "we1");
	if (!out)
		return error_os(errno, "cannot write %s", path);
	gzprintf(out, MAGIC " %x %" PRIx64 " %s\n", TRACE_FILE_VERSION,
		 (uint64_t)(ticks_per_ns * NS_PER_S), launcher);
	AUTO_FREE uint32_t *modules = write_modules(traces, out);
	for (size_t i = 1; i < traces->nodes.count; i++)
		write_node(traces, &traces->nodes.items[i], modules, out);
	AUTO_FREE char *line = xcalloc(LONGEST_LINE, 1);
	VEC_EACH(stream, &traces->streams) {
		gzprintf(out, "thread %x %x %x\n", modules[stream->executable], stream->pid,
			 stream->is_main);
		VEC_EACH(span, &stream->spans)
			write_span(traces, span, line, out);
	}
	bool is_written = gzputs(out, "end\n") > 0;
	if (gzclose(out) != Z_OK || !is_written)
		return error_os(errno, "cannot write %s", path);
	return NULL;
}

// Reading a line goes on after a fault, with harmless values.
struct trace_line {
	char *rest;
	bool is_damaged;
};

static uint64_t read_number(struct trace_line *line, uint64_t least, uint64_t most)
{
	const char *start = line->rest;
	uint64_t number = strtoull(start, &line->rest, 16);
	line->is_damaged |= line->rest == start || number < least || number > most;
	return line->is_damaged ? least : number;
}

static const char *read_rest(struct trace_line *line)
{
	const char *text = line->rest + (*line->rest == ' ');
	line->rest = "";
	return text;
}

static struct error *read_module(struct trace_line *line, struct catalog *catalog)
{
	struct module_id id;
	const char *id_text = strsep(&line->rest, " "), *path = line->rest;
	line->rest = "";
	line->is_damaged = !path || !module_id_parse(id_text, &id) ||
			   catalog->modules.count == MAX_MODULES ||
			   catalog_find_module(catalog, &id) >= 0;
	if (line->is_damaged)
		return NULL;
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(path, &image);
	if (!err && !module_id_equal(&image->id, &id))
		err = error_new("%s has changed since it was traced", path);
	if (err)
		return error_hint(err, "Replay it where that file is the build %s.", id_text);
	free(catalog_add(catalog, take(&image)));
	return NULL;
}

// A function's number, as in a node, or NO_FUNCTION.
static uint32_t read_callee(struct trace_line *line, const struct catalog *catalog)
{
	struct location start = { read_number(line, 0, catalog->modules.count) - 1 };
	if (start.module != NO_MODULE) {
		start.address = read_number(line, 0, INT32_MAX);
		return catalog_find(catalog, start);
	}
	enum libc_call call = call_by_name(read_rest(line));
	return call < CALL_COUNT ? TAG_EVENT + call : NO_FUNCTION;
}

static void read_node(struct trace_line *line, struct traces *traces)
{
	const struct catalog *catalog = traces->catalog;
	uint32_t next = traces->nodes.count, parent = read_number(line, 0, next - 1);
	struct location site = { read_number(line, 0, catalog->modules.count) - 1 };
	site.address = read_number(line, 0, INT32_MAX);
	uint32_t frame_size = read_number(line, 0, UINT32_MAX);
	bool frame_varies = read_number(line, 0, 1), is_called = read_number(line, 0, 1);
	uint32_t function = read_callee(line, catalog);
	const struct node *caller = &traces->nodes.items[parent];
	line->is_damaged = line->is_damaged || function == NO_FUNCTION || node_is_event(caller) ||
			   caller->depth > TRACE_DEPTH ||
			   traces_add_node(traces, parent, function, site) != next;
	if (line->is_damaged)
		return;
	struct node *node = &traces->nodes.items[next];
	node->frame_size = frame_size;
	node->frame_varies = frame_varies;
	node->is_called = is_called;
}

static void read_thread(struct trace_line *line, struct traces *traces)
{
	struct stream *stream = vec_extend(&traces->streams, 1);
	stream->executable = read_number(line, 1, traces->catalog->modules.count) - 1;
	stream->pid = (int32_t)read_number(line, 0, UINT32_MAX);
	stream->is_main = read_number(line, 0, 1);
}

static void read_span(struct trace_line *line, struct traces *traces)
{
	struct span span = { traces->calls.count, .arrival = read_number(line, 0, UINT32_MAX) };
	span.follows_gap = read_number(line, 0, 1);
	span.busy_ticks = (float)read_number(line, 0, UINT64_MAX);
	span.outcome = read_number(line, 0, UINT32_MAX);
	span.event = read_number(line, 0, traces->nodes.count - 1);
	line->is_damaged |= !traces_allow_outcome(traces, span.event, span.outcome);
	for (; *line->rest && !line->is_damaged; span.call_count++) {
		uint32_t node =
			*vec_push(&traces->calls, read_number(line, 0, traces->nodes.count - 1));
		line->is_damaged |=
			node_is_event(&traces->nodes.items[node]) || span.call_count == SPAN_CALLS;
	}
	vec_push(&vec_last(&traces->streams)->spans, span);
	traces->span_count++;
	traces->request_count += outcome_is_request(span.outcome);
}

static struct error *read_header(struct trace_line *line, const char *word, double *ticks_per_ns,
				 char **launcher)
{
	if (strcmp(word, MAGIC) != 0)
		return error_new("it is not a perfguard trace");
	unsigned version = read_number(line, 1, UINT32_MAX);
	if (version > TRACE_FILE_VERSION)
		return error_hint(
			error_new("its format is version %u, and this perfguard reads up to %d",
				  version, TRACE_FILE_VERSION),
			"Upgrade perfguard.");
	*ticks_per_ns = (double)read_number(line, NS_PER_MS, 1000 * NS_PER_S) / NS_PER_S;
	*launcher = xstrdup(read_rest(line));
	return NULL;
}

static struct error *read_lines(gzFile in, struct traces *traces, double *ticks_per_ns,
				char **launcher)
{
	AUTO_FREE char *text = xcalloc(LONGEST_LINE, 1);
	bool has_ended = false;
	for (size_t number = 1; gzgets(in, text, LONGEST_LINE); number++) {
		if (!strchr(text, '\n') && gzeof(in) && !text_starts_with(text, "end") &&
		    number > 1)
			break;
		for (size_t length = strlen(text);
		     length && isspace((unsigned char)text[length - 1]);)
			text[--length] = '\0';
		if (!*text && number > 1)
			continue;
		if (has_ended)
			return error_new("it goes on after its end, at line %zu", number);
		struct trace_line line = { text };
		const char *word = strsep(&line.rest, " ");
		line.rest = line.rest ?: "";
		struct error *err = NULL;
		if (number == 1)
			err = read_header(&line, word, ticks_per_ns, launcher);
		else if (strcmp(word, "span") == 0 && traces->streams.count)
			read_span(&line, traces);
		else if (strcmp(word, "node") == 0)
			read_node(&line, traces);
		else if (strcmp(word, "thread") == 0)
			read_thread(&line, traces);
		else if (strcmp(word, "module") == 0)
			err = read_module(&line, traces->catalog);
		else if (strcmp(word, "end") == 0)
			has_ended = true;
		else
			line.is_damaged = true;
		if (err || line.is_damaged || *line.rest)
			return err ?: error_new("line %zu is damaged", number);
		if (traces->calls.count * sizeof(uint32_t) +
			    traces->span_count * sizeof(struct span) +
			    traces->streams.count * sizeof(struct stream) >
		    MOST_BYTES)
			return error_new("it would take over %d MiB of memory", MOST_BYTES >> 20);
	}
	int code;
	gzerror(in, &code);
	if (code == Z_ERRNO)
		return error_os(errno, "cannot read it");
	if (code == Z_DATA_ERROR)
		return error_new("its compressed data is damaged");
	return has_ended && code == Z_OK ? NULL : error_new("it is cut short");
}

struct error *trace_file_load(const char *path, struct traces *traces, double *ticks_per_ns,
			      char **launcher)
{
	AUTO(gzclose) gzFile in = gzopen(path, "re");
	struct error *err = in ? read_lines(in, traces, ticks_per_ns, launcher)
			       : error_os(errno, "cannot open it");
	if (!err)
		return NULL;
	return error_hint(error_wrap(err, "cannot replay %s", path),
			  "Name a file that 'perfguard learn --save-trace' wrote.");
}
