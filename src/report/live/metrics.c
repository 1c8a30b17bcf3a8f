#include "report/live/metrics.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_LABEL = 160 };

// The agent's buckets depend on the machine's clock, and only equal bounds add up across a fleet.
static const double bounds_s[] = { 1e-6, 2.5e-6, 5e-6,	 1e-5, 2.5e-5, 5e-5,  1e-4, 2.5e-4,
				   5e-4, 1e-3,	 2.5e-3, 5e-3, 0.01,   0.025, 0.05, 0.1,
				   0.25, 0.5,	 1,	 2.5,  5,      10,    30 };

// Takes printable text. One that is cut short ends in a hash of the whole, and so stays distinct.
static void print_label(FILE *out, const char *name, const char *text)
{
	size_t length = strnlen(text, LONGEST_LABEL);
	while ((text[length] & 0xc0) == 0x80)
		length--;
	fprintf(out, "%s=\"", name);
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '"' || text[i] == '\\')
			fputc('\\', out);
		fputc(text[i], out);
	}
	if (text[length])
		fprintf(out, "...%016" PRIx64, hash_mix_text(0, text));
	fputc('"', out);
}

static void print_heading(FILE *out, const char *name, const char *kind, const char *help)
{
	fprintf(out, "# HELP perfguard_%s %s\n# TYPE perfguard_%s %s\n", name, help, name, kind);
}

// Leaves the braces open, for more labels.
static void begin_sample(FILE *out, const char *name, const char *label, const char *text)
{
	fprintf(out, "perfguard_%s{", name);
	print_label(out, label, text);
}

static void end_sample(FILE *out, double value)
{
	fprintf(out, "} %.15g\n", value);
}

static void print_single(FILE *out, const char *name, const char *kind, const char *help,
			 double value)
{
	print_heading(out, name, kind, help);
	fprintf(out, "perfguard_%s %.15g\n", name, value);
}

static double seconds(int64_t ns)
{
	return (double)ns / NS_PER_S;
}

// Each bucket is rounded by itself, so that the count between two bounds never falls.
static double count_below(const latency_vec *latencies, double bound_s)
{
	double count = 0;
	VEC_EACH(bucket, latencies) {
		double part = (bound_s - seconds(bucket->from_ns)) /
			      seconds(bucket->to_ns - bucket->from_ns);
		count += round((double)bucket->count * fmin(fmax(part, 0), 1));
	}
	return count;
}

static void print_histogram(FILE *out, const struct type_figures *type)
{
	double count = (double)latencies_total(&type->latencies), sum_s = 0;
	for (size_t i = 0; i < LENGTH(bounds_s); i++) {
		begin_sample(out, "unit_duration_seconds_bucket", "type", type->name);
		fprintf(out, ",le=\"%g\"", bounds_s[i]);
		end_sample(out, count_below(&type->latencies, bounds_s[i]));
	}
	begin_sample(out, "unit_duration_seconds_bucket", "type", type->name);
	fputs(",le=\"+Inf\"", out);
	end_sample(out, count);
	VEC_EACH(bucket, &type->latencies)
		sum_s += (double)bucket->count * seconds(bucket->from_ns + bucket->to_ns) / 2;
	begin_sample(out, "unit_duration_seconds_sum", "type", type->name);
	end_sample(out, sum_s);
	begin_sample(out, "unit_duration_seconds_count", "type", type->name);
	end_sample(out, count);
}

static int64_t longest_overrun_ns(const struct snapshot *snapshot, size_t type)
{
	int64_t longest_ns = 0;
	VEC_EACH(unit, &snapshot->late)
		if (unit->type == type)
			longest_ns = MAX(longest_ns, unit->elapsed_ns - unit->threshold_ns);
	return longest_ns;
}

// Every series is there from the start, since Prometheus sees no increase in a first sample.
static void print_types(FILE *out, const struct snapshot *snapshot)
{
	print_heading(out, "unit_duration_seconds", "histogram", "How long units took.");
	VEC_EACH(type, &snapshot->types)
		if (snapshot_type_has_units(type->name))
			print_histogram(out, type);
	print_heading(out, "threshold_seconds", "gauge", "Past this, a unit is an incident.");
	VEC_EACH(type, &snapshot->types) {
		if (type->threshold_ns >= 0) {
			begin_sample(out, "threshold_seconds", "type", type->name);
			end_sample(out, seconds(type->threshold_ns));
		}
	}
	print_heading(out, "incidents_total", "counter", "Units that overran their threshold.");
	VEC_EACH(type, &snapshot->types) {
		for (enum cause cause = 0; cause < CAUSE_COUNT; cause++) {
			begin_sample(out, "incidents_total", "type", type->name);
			fprintf(out, ",cause=\"%s\"", cause_name(cause));
			end_sample(out, (double)type->incidents[cause]);
		}
	}
	print_heading(out, "overrun_seconds", "gauge",
		      "How far past its threshold the worst unit is that is still running.");
	for (size_t i = 0; i < snapshot->types.count; i++) {
		begin_sample(out, "overrun_seconds", "type", snapshot->types.items[i].name);
		end_sample(out, seconds(longest_overrun_ns(snapshot, i)));
	}
}

static void print_agents(FILE *out, const struct shmem *shmem)
{
	static const char *const troubles[] = {
		[TROUBLE_NO_SLOT] = "no-slot",
		[TROUBLE_NO_ROOM] = "no-room",
		[TROUBLE_READ_ONLY] = "read-only",
		[TROUBLE_CODE_CHANGED] = "code-changed",
		[TROUBLE_SHADOW_STACK] = "shadow-stack",
		[TROUBLE_FILTER] = "seccomp",
		[TROUBLE_UNREADABLE_AGENT] = "unreadable-agent",
	};
	_Static_assert(LENGTH(troubles) == TROUBLE_COUNT, "each trouble needs a label");
	uint32_t threads = 0;
	for (uint32_t i = 0, used = shmem_slots_used(shmem); i < used; i++)
		threads += shmem->slots.slots[i].state == SLOT_LIVE;
	print_single(out, "guarded_threads", "gauge", "Threads that are being watched.", threads);
	print_heading(out, "agent_troubles_total", "counter",
		      "Times that a thread or some code had to go unguarded.");
	for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++) {
		begin_sample(out, "agent_troubles_total", "trouble", troubles[trouble]);
		end_sample(out, shmem->slots.header->troubles[trouble]);
	}
}

static void print_gaps(FILE *out, const struct stats *stats)
{
	print_single(out, "unguarded_processes", "gauge",
		     "Processes of the program's that have no agent.", stats->unguarded_processes);
	print_single(out, "unguarded_clients", "gauge",
		     "1 while most clients are served by threads that are not guarded.",
		     stats->has_unguarded_threads);
}

static double resident_bytes(void)
{
	char pages[128];
	file_read_into(pages, sizeof(pages), "/proc/self/statm");
	const char *second = strchr(pages, ' ');
	return second ? strtod(second, NULL) * getpagesize() : NAN;
}

static void print_health(FILE *out, const struct stats *stats, const struct hook_config *hook)
{
	static const char *const results[] = {
#define X(id, name) name,
		HOOK_RESULTS(X)
#undef X
	};
	int64_t due_ns = stats->due_ns;
	print_single(out, "watchdog_delay_seconds", "gauge", "How overdue the watchdog is.",
		     due_ns ? seconds(MAX(clock_now_ns() - due_ns, 0)) : 0);
	print_single(out, "unexamined_overruns_total", "counter",
		     "Overruns that came too fast to become incidents.", (double)stats->unexamined);
	print_single(out, "store_failures_total", "counter", "Writes that the store refused.",
		     (double)stats->store_failures);
	print_heading(out, "hooks_total", "counter", "What became of --on-incident commands.");
	for (enum hook_result result = 0; result < RESULT_COUNT; result++) {
		begin_sample(out, "hooks_total", "result", results[result]);
		end_sample(out, (double)hook->results[result]);
	}
	print_single(out, "supervisor_cpu_seconds_total", "counter", "The supervisor's CPU time.",
		     seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID)));
	print_single(out, "supervisor_resident_memory_bytes", "gauge", "The supervisor's memory.",
		     resident_bytes());
}

char *metrics_format(const struct snapshot *snapshot, const struct shmem *shmem,
		     const struct stats *stats, const struct hook_config *hook)
{
	char *text = NULL;
	FILE *out = xopen_memstream(&text);
	print_heading(out, "info", "gauge", "The program, and the release that guards it.");
	begin_sample(out, "info", "program", text_base_name(snapshot->program));
	fputs(",version=\"" PERFGUARD_VERSION "\"", out);
	end_sample(out, 1);
	print_single(out, "guarding", "gauge", "1 if there is a profile, 0 while there is none.",
		     snapshot->types.count > 0);
	print_types(out, snapshot);
	print_agents(out, shmem);
	print_gaps(out, stats);
	print_health(out, stats, hook);
	fclose(out);
	return text;
}
