// Spellings, on made-up machines. The encodings are those of the CPU makers' manuals.
#include "base/file.h"
#include "pmu/event.h"
#include "pmu/plan.h"
#include "pmu/quantity.h"
#include "pmu/topdown.h"
#include "unit.h"

#include <ftw.h>
#include <linux/hw_breakpoint.h>
#include <sys/stat.h>

#define PMUS "bus/event_source/devices/"

static char root[] = "/tmp/perfguard-test-sysfs-XXXXXX";
static event_vec events;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

static void remove_machine(void)
{
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	events_free(&events);
}

static void put(const char *folder, const char *file, const char *text)
{
	AUTO_FREE char *path = xasprintf("%s/%s/%s", root, folder, file);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	AUTO(fclose) FILE *stream = fopen(path, "w");
	require(stream);
	fprintf(stream, "%s\n", text);
}

static void be_bare(void)
{
	if (strstr(root, "XXXXXX")) {
		require(mkdtemp(root));
		atexit(remove_machine);
	}
	remove_machine();
	require(mkdir(root, 0700) == 0);
	setenv("SYSFS_PATH", root, true);
	setenv("LIBPFM_FORCE_PMU", "skl", true);
}

static void add_intel_pmu(const char *folder, const char *type, const char *design)
{
	put(folder, "type", type);
	put(folder, "caps/pmu_name", design);
	put(folder, "format/event", "config:0-7");
	put(folder, "format/umask", "config:8-15");
	put(folder, "format/any", "config:21");
	put(folder, "format/inv", "config:23");
	put(folder, "format/cmask", "config:24-31");
	put(folder, "format/ldlat", "config1:0-15");
}

static void be_skylake(void)
{
	be_bare();
	add_intel_pmu(PMUS "cpu", "4", "skylake");
	put(PMUS "cpu", "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
	put(PMUS "cpu", "events/topdown-total-slots", "event=0x3c,umask=0x0");
	put(PMUS "cpu", "events/topdown-total-slots.scale", "4");
}

static void be_alder_lake(void)
{
	be_bare();
	add_intel_pmu(PMUS "cpu_core", "4", "alderlake_hybrid");
	add_intel_pmu(PMUS "cpu_atom", "10", "alderlake_hybrid");
	put(PMUS "cpu_core", "cpus", "0-7");
	put(PMUS "cpu_atom", "cpus", "8-11,14");
	put(PMUS "cpu_core", "events/slots", "event=0x00,umask=0x4");
	put(PMUS "cpu_core", "events/topdown-be-bound", "event=0x00,umask=0x83");
	put(PMUS "cpu_atom", "events/topdown-be-bound", "event=0x74,umask=0x0");
}

static void be_zen(const char *family)
{
	be_bare();
	put(PMUS "cpu", "type", "4");
	put(PMUS "cpu", "format/event", "config:0-7,32-35");
	put(PMUS "ibs_op", "type", "11");
	AUTO_FREE char *alias = xasprintf("cpu:type:x86,ven0002fam%smod0031:feature:,0000", family);
	put("devices/system/cpu", "modalias", alias);
}

static const struct event *parse(const char *list)
{
	events_free(&events);
	assert_succeeds(events_parse(list, &events));
	return events.items;
}

static void assert_code(const char *spelling, uint32_t type, uint64_t config)
{
	const struct event *event = parse(spelling);
	assert_int_equal(event->attr.type, type);
	assert_int_equal(event->attr.config, config);
}

static void assert_refused(const char *list, const char *words)
{
	struct error *err = events_parse(list, &events);
	require(err);
	AUTO_FREE char *text = xasprintf("%s %s", err->message, err->hint ?: "");
	error_free(err);
	if (!strstr(text, words))
		fail_msg("\"%s\" lacks \"%s\"", text, words);
}

static void generic_names_have_the_kernels_numbers(void **state)
{
	be_skylake();
	assert_code("cycles", PERF_TYPE_HARDWARE, 0);
	assert_code("branch-misses", PERF_TYPE_HARDWARE, 5);
	assert_code("cs", PERF_TYPE_SOFTWARE, 3);
	assert_code("L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000);
	assert_code("llc-stores", PERF_TYPE_HW_CACHE, 0x102);
	assert_code("dTLB-prefetch-misses", PERF_TYPE_HW_CACHE, 0x10203);
	assert_code("branch-load-misses", PERF_TYPE_HW_CACHE, 0x10005);
	assert_code("r1a8", PERF_TYPE_RAW, 0x1a8);
	assert_refused("iTLB-stores", "no such event");
}

static void terms_land_in_the_bits_that_sysfs_gives(void **state)
{
	be_skylake();
	assert_code("cpu/event=0xa8,umask=1,inv,cmask=2/", 4, 0x28001a8);
	assert_code("cpu/r1a8/", 4, 0x1a8);
	assert_code("mem-loads", 4, 0x1cd);
	assert_int_equal(parse("cpu/mem-loads,ldlat=30/")->attr.config1, 30);
	assert_string_equal(parse("cpu/event=1,name=mine,umask=2/")->name, "mine");
	assert_int_equal(events.items->attr.config, 0x201);
	assert_true(parse("topdown-total-slots")->scale == 4);
	assert_refused("cpu/event=0x100/", "does not fit");
	assert_refused("cpu/event=-1/", "takes a number");
	assert_refused("cpu/umsk=1/", "Did you mean umask");
	be_zen("0017");
	assert_code("cpu/event=0x1c2/", 4, 0x1000000c2);
}

static void modifiers_stand_after_names_slashes_and_groups(void **state)
{
	static const char *const spellings[] = { "cycles:upp", "cpu/event=1/upp", "cpu/cycles:upp/",
						 "{cycles:pp,branches}:u",
						 "INST_RETIRED:ANY_P:upp" };
	be_skylake();
	for (size_t i = 0; i < LENGTH(spellings); i++) {
		const struct perf_event_attr *attr = &parse(spellings[i])->attr;
		assert_true(attr->exclude_kernel && !attr->exclude_user && attr->precise_ip == 2);
	}
	assert_refused("cycles:z", "not a modifier");
}

static void lists_split_only_at_their_own_commas(void **state)
{
	be_skylake();
	parse(" cycles, {cpu/event=1,umask=2/,mem:0x1000/8:w,branches}, faults\r\n");
	assert_int_equal(events.count, 5);
	assert_int_equal(events_group_size(&events, 0), 1);
	assert_int_equal(events_group_size(&events, 1), 3);
	const struct perf_event_attr *attr = &events.items[2].attr;
	assert_true(attr->bp_addr == 0x1000 && attr->bp_len == 8 &&
		    attr->bp_type == HW_BREAKPOINT_W);
	assert_refused("cycles,", "name is missing");
	assert_refused("{cycles,branches", "} is missing");
	assert_refused("cpu/event=1", "/ is missing");
	assert_refused("cycles branches", "comma is missing");
}

static void an_unknown_event_is_offered_near_names(void **state)
{
	be_skylake();
	assert_refused("cycels", "Did you mean cycles");
	assert_refused("branch_misses", "Did you mean branch-misses");
	assert_refused("br_inst_retired.near_retrun", "Did you mean br_inst_retired.near_return");
	assert_refused("qqqqqqqq", "--list");
}

static void libpfms_names_work_with_wildcards(void **state)
{
	be_skylake();
	assert_int_equal(parse("BR_INST_RETIRED:NEAR_RETURN")->attr.config & 0xffff, 0x08c4);
	parse("uops_dispatched*.port_*:u");
	assert_int_equal(events.count, 8);
	for (size_t port = 0; port < events.count; port++) {
		assert_int_equal(events.items[port].attr.config & 0xffff, 0xa1 | 0x100 << port);
		assert_true(events.items[port].attr.exclude_kernel);
	}
	assert_int_equal(parse("uops_dispatched_port.*")->attr.config & 0xffff, 0x01a1);
	assert_int_equal(events.count, 8);
}

static void quantities_agree_with_libpfm(void **state)
{
	static const char *const pairs[] = {
		"loads,mem_inst_retired.all_loads",
		"stores,mem_inst_retired.all_stores",
		"returns,br_inst_retired.near_return",
		"conditional-branches,br_inst_retired.conditional",
		"interrupts,hw_interrupts.received",
		"port-5,uops_dispatched_port.port_5",
	};
	be_skylake();
	for (size_t i = 0; i < LENGTH(pairs); i++) {
		const struct event *both = parse(pairs[i]);
		assert_int_equal(both[0].attr.config, both[1].attr.config & 0xffff);
	}
}

static void a_quantity_says_when_it_is_absent_or_a_stand_in(void **state)
{
	be_skylake();
	assert_true(parse("indirect-calls")->is_absent);
	be_zen("0017");
	assert_false(quantity_here("indirect-calls").exists);
	assert_non_null(parse("stores")->stand_in);
	assert_null(parse("returns")->stand_in);
	be_zen("0019");
	assert_code("indirect-calls", PERF_TYPE_RAW, 0xcc);
	assert_int_equal(pmu_most_precision(), 2);
	be_bare();
	assert_true(parse("returns")->is_absent && parse("cpu/event=1/")->is_absent);
}

static void a_hybrid_cpu_counts_on_both_kinds_of_core(void **state)
{
	be_alder_lake();
	const struct event_variant *kinds = parse("instructions")->variants;
	assert_int_equal(kinds[0].code.config[0], 0x400000001);
	assert_int_equal(kinds[1].code.config[0], 0xa00000001);
	assert_true(CPU_ISSET(14, &kinds[1].cpus) && CPU_COUNT(&kinds[1].cpus) == 5);
	kinds = parse("returns")->variants;
	assert_true(kinds[0].code.type == 4 && kinds[0].code.config[0] == 0x08c4);
	assert_true(kinds[1].code.type == 10 && kinds[1].code.config[0] == 0xf7c4);
	kinds = parse("topdown-be-bound")->variants;
	assert_true(kinds[0].code.config[0] == 0x8300 && kinds[1].code.config[0] == 0x74);
	kinds = parse("cpu_atom/cycles/")->variants;
	assert_true(!kinds[0].exists && kinds[1].code.config[0] == 0xa00000000);
	assert_int_equal(parse("page-faults")->variant_count, 0);
	AUTO_FREE char *defaults = plan_default_events();
	assert_non_null(strstr(defaults, "slots"));
}

static void an_event_that_one_kind_of_core_lacks_says_so(void **state)
{
	be_alder_lake();
	assert_non_null(parse("slots")->stand_in);
	assert_null(parse("cpu_core/slots/")->stand_in);
	assert_null(parse("topdown-be-bound")->stand_in);
	parse("topdown-be-*");
	assert_int_equal(events.count, 1);
}

// The kernel would refuse those to all but root, and for root count the other thread too.
static void the_default_events_leave_out_slots_that_two_threads_share(void **state)
{
	be_skylake();
	AUTO_FREE char *alone = plan_default_events();
	assert_non_null(strstr(alone, "topdown-total-slots"));
	put(PMUS "cpu", "events/topdown-total-slots", "event=0x3c,umask=0x0,any=1");
	AUTO_FREE char *shared = plan_default_events();
	assert_null(strstr(shared, "topdown"));
}

// In the result, a + joins a group's members, and brackets mark what is implied.
static void assert_led(const char *list, const char *expected)
{
	parse(list);
	topdown_add_leaders(&events);
	char text[256] = "";
	VEC_EACH(event, &events) {
		size_t length = strlen(text);
		snprintf(text + length, sizeof(text) - length,
			 event->is_implied ? "%s[%s]" : "%s%s", event->joins_previous ? "+" : " ",
			 event->name);
	}
	assert_string_equal(text + 1, expected);
}

static void top_down_shares_are_given_the_leader_that_they_need(void **state)
{
	be_alder_lake();
	assert_led("cycles,topdown-be-bound,r8000,faults",
		   "cycles [slots]+topdown-be-bound+r8000 faults");
	assert_led("slots,topdown-be-bound", "slots+topdown-be-bound");
	assert_led("{slots,topdown-be-bound}", "slots+topdown-be-bound");
	assert_led("{cycles,topdown-be-bound}", "[slots]+cycles+topdown-be-bound");
	assert_led("cpu_atom/topdown-be-bound/", "cpu_atom/topdown-be-bound/");
	assert_led("slots,topdown-be-bound:u", "slots [slots]+topdown-be-bound:u");
	assert_true(events.items[1].attr.exclude_kernel);
	be_skylake();
	assert_led("r8000", "r8000");
}

RUN_TESTS(TEST(generic_names_have_the_kernels_numbers),
	  TEST(terms_land_in_the_bits_that_sysfs_gives),
	  TEST(modifiers_stand_after_names_slashes_and_groups),
	  TEST(lists_split_only_at_their_own_commas), TEST(an_unknown_event_is_offered_near_names),
	  TEST(libpfms_names_work_with_wildcards), TEST(quantities_agree_with_libpfm),
	  TEST(a_quantity_says_when_it_is_absent_or_a_stand_in),
	  TEST(a_hybrid_cpu_counts_on_both_kinds_of_core),
	  TEST(an_event_that_one_kind_of_core_lacks_says_so),
	  TEST(the_default_events_leave_out_slots_that_two_threads_share),
	  TEST(top_down_shares_are_given_the_leader_that_they_need))
