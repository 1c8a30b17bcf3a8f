#include "pmu/quantity.h"

#include "base/text.h"

enum design {
	HASWELL = 1 << 0,
	SKYLAKE = 1 << 1,
	ICE_LAKE = 1 << 2,
	GOLDEN_COVE = 1 << 3,
	INTEL_SERVER = 1 << 4, // Beside one of the two above.
	ATOM = 1 << 5,
	ZEN = 1 << 6,
	ZEN_3 = 1 << 7, // Beside ZEN.
	ARM = 1 << 8,
	INTEL_BIG = HASWELL | SKYLAKE | ICE_LAKE | GOLDEN_COVE,
};

#define X86(event, umask) ((umask) << 8 | (event))
#define SPECULATED "those that were executed, even down a mispredicted path"

// The first row that fits is the best.
static const struct quantity_row {
	const char *name;
	unsigned designs;
	uint64_t config;
	const char *stand_in;
	const char *listed_as; // Arm's events are optional, and sysfs lists those that a core has.
} rows[] = {
	{ "loads", INTEL_BIG | ATOM, X86(0xd0, 0x81) },
	{ "loads", ZEN, X86(0x29, 0x01), SPECULATED },
	{ "loads", ARM, 0x06, .listed_as = "ld_retired" },
	{ "loads", ARM, 0x70, SPECULATED },
	{ "stores", INTEL_BIG | ATOM, X86(0xd0, 0x82) },
	{ "stores", ZEN, X86(0x29, 0x02), SPECULATED },
	{ "stores", ARM, 0x07, .listed_as = "st_retired" },
	{ "stores", ARM, 0x71, SPECULATED },
	{ "conditional-branches", HASWELL | SKYLAKE, X86(0xc4, 0x01) },
	{ "conditional-branches", ICE_LAKE | GOLDEN_COVE, X86(0xc4, 0x11) },
	{ "conditional-branches", ATOM, X86(0xc4, 0x7e) },
	{ "conditional-branches", ZEN, X86(0xd1, 0) },
	{ "indirect-calls", HASWELL, X86(0x88, 0xa0), SPECULATED },
	{ "indirect-calls", ICE_LAKE | GOLDEN_COVE, X86(0xc4, 0x80), "indirect jumps as well" },
	{ "indirect-calls", ATOM, X86(0xc4, 0xfb) },
	{ "indirect-calls", ZEN_3, X86(0xcc, 0), "indirect jumps as well" },
	{ "returns", INTEL_BIG, X86(0xc4, 0x08) },
	{ "returns", ATOM, X86(0xc4, 0xf7) },
	{ "returns", ZEN, X86(0xc8, 0) },
	{ "returns", ARM, 0x0e, .listed_as = "br_return_retired" },
	{ "returns", ARM, 0x79, SPECULATED },
	{ "return-misses", HASWELL, X86(0x89, 0x88), SPECULATED },
	{ "return-misses", INTEL_BIG, X86(0xc5, 0x08) },
	{ "return-misses", ATOM, X86(0xc5, 0xf7) },
	{ "return-misses", ZEN, X86(0xc9, 0) },
	{ "interrupts", SKYLAKE | INTEL_SERVER, X86(0xcb, 0x01) },
	{ "interrupts", ZEN, X86(0x2c, 0) },
	{ "interrupts", ARM, 0x86 },
	// The ports that do arithmetic.
	{ "port-0", GOLDEN_COVE, X86(0xb2, 0x01) },
	{ "port-0", INTEL_BIG, X86(0xa1, 0x01) },
	{ "port-1", GOLDEN_COVE, X86(0xb2, 0x02) },
	{ "port-1", INTEL_BIG, X86(0xa1, 0x02) },
	{ "port-5", GOLDEN_COVE, X86(0xb2, 0x20), "port 11 as well" },
	{ "port-5", INTEL_BIG, X86(0xa1, 0x20) },
	{ "port-6", GOLDEN_COVE, X86(0xb2, 0x40) },
	{ "port-6", INTEL_BIG, X86(0xa1, 0x40) },
};

// By the names that the kernel's Intel driver gives them. A newer one may have other codes.
static const struct {
	const char *name;
	unsigned design;
} intel_designs[] = {
	{ "haswell", HASWELL },
	{ "broadwell", HASWELL },
	{ "skylake", SKYLAKE },
	{ "icelake", ICE_LAKE },
	{ "alderlake_hybrid", GOLDEN_COVE },
	{ "meteorlake_hybrid", GOLDEN_COVE },
	{ "sapphire_rapids", GOLDEN_COVE | INTEL_SERVER },
	{ "granite_rapids", GOLDEN_COVE | INTEL_SERVER },
	{ "goldmont", ATOM },
	{ "goldmont_plus", ATOM },
	{ "tremont", ATOM },
	{ "gracemont", ATOM },
	{ "crestmont", ATOM },
};

static unsigned intel_design(const struct core_pmu *core, struct cpu_model model)
{
	enum { ICE_LAKE_X = 0x6a, ICE_LAKE_D = 0x6c };
	for (size_t i = 0; i < LENGTH(intel_designs); i++) {
		if (strcasecmp(core->design, intel_designs[i].name) != 0)
			continue;
		if (strcmp(core->name, "cpu_atom") == 0 || strcmp(core->name, "cpu_lowpower") == 0)
			return ATOM;
		bool is_server = model.model == ICE_LAKE_X || model.model == ICE_LAKE_D;
		return intel_designs[i].design | (is_server ? INTEL_SERVER : 0);
	}
	return 0;
}

static unsigned design_of(const struct core_pmu *core)
{
	enum { FIRST_ZEN = 0x17, FIRST_ZEN_3 = 0x19 };
	if (text_starts_with(core->name, "armv8") || text_starts_with(core->name, "armv9"))
		return ARM;
	struct cpu_model model = pmu_cpu_model();
	if (model.is_amd && model.family >= FIRST_ZEN)
		return model.family >= FIRST_ZEN_3 ? ZEN | ZEN_3 : ZEN;
	return intel_design(core, model);
}

bool quantity_is_known(const char *name)
{
	for (const struct quantity_row *row = rows; row < rows + LENGTH(rows); row++)
		if (strcasecmp(row->name, name) == 0)
			return true;
	return false;
}

struct quantity quantity_on(const struct core_pmu *core, const char *name)
{
	unsigned design = design_of(core);
	for (const struct quantity_row *row = rows; row < rows + LENGTH(rows); row++)
		if (strcasecmp(row->name, name) == 0 && row->designs & design &&
		    (!row->listed_as || pmu_has_event(core->name, row->listed_as)))
			return (struct quantity){ true, row->config, row->stand_in };
	return (struct quantity){ 0 };
}

struct quantity quantity_here(const char *name)
{
	struct core_pmus cores = pmu_cores();
	struct quantity found = { 0 };
	for (size_t kind = cores.count; kind-- > 0;) {
		const char *stand_in = found.stand_in;
		found = quantity_on(&cores.items[kind], name);
		if (!found.exists)
			break;
		found.stand_in = found.stand_in ?: stand_in;
	}
	return found;
}

void quantity_list(string_vec *names)
{
	for (const struct quantity_row *row = rows; row < rows + LENGTH(rows); row++)
		if (row == rows || strcmp(row[-1].name, row->name) != 0)
			vec_push(names, xstrdup(row->name));
}
