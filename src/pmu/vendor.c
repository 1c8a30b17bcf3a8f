#include "pmu/vendor.h"

#include "base/notice.h"
#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <perfmon/pfmlib.h>

// As pfm_perf_encode_arg_t, whose header brings a perf_event.h that clashes with the kernel's.
struct encode_request {
	struct perf_event_attr *attr;
	char **full_name;
	size_t size;
	int index, cpu, flags, padding;
};

// Linking the library would cost every command, and every supervisor, the time and the memory that
// it takes to relocate the tables of all CPUs.
static struct {
	__typeof__(pfm_initialize) *initialize;
	__typeof__(pfm_strerror) *strerror;
	__typeof__(pfm_get_os_event_encoding) *get_os_event_encoding;
	__typeof__(pfm_get_pmu_info) *get_pmu_info;
	__typeof__(pfm_get_event_info) *get_event_info;
	__typeof__(pfm_get_event_attr_info) *get_event_attr_info;
	__typeof__(pfm_get_event_next) *get_event_next;
} pfm;

#ifdef PERFGUARD_STATIC
#define LOAD(name) (pfm.name = pfm_##name)
#else
#define LOAD(name) (pfm.name = find_function("pfm_" #name))

static void *find_function(const char *name)
{
	void *library = dlopen("libpfm.so.4", RTLD_LAZY);
	return library ? dlsym(library, name) : NULL;
}
#endif

static bool is_ready(void)
{
	static bool was_tried, works;
	if (!was_tried) {
		was_tried = true;
		works = LOAD(initialize) && LOAD(strerror) && LOAD(get_os_event_encoding) &&
			LOAD(get_pmu_info) && LOAD(get_event_info) && LOAD(get_event_attr_info) &&
			LOAD(get_event_next) && pfm.initialize() == PFM_SUCCESS;
		if (!works)
			notice("cannot load libpfm4, which has the CPU maker's names for events");
	}
	return works;
}

struct error *vendor_encode(const char *name, struct perf_event_attr *attr)
{
	struct perf_event_attr found = { .size = sizeof(found) };
	struct encode_request request = { .attr = &found, .size = sizeof(request) };
	int code = is_ready() ? pfm.get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3,
							  PFM_OS_PERF_EVENT, &request)
			      : PFM_ERR_NOTFOUND;
	if (code != PFM_SUCCESS) {
		struct error *err = error_new("%s", code == PFM_ERR_NOTFOUND ? "no such event"
									     : pfm.strerror(code));
		err->code = code == PFM_ERR_NOTFOUND ? ENOENT : EINVAL;
		return err;
	}
	attr->type = found.type;
	attr->config = found.config;
	attr->config1 = found.config1;
	attr->config2 = found.config2;
	attr->exclude_user = found.exclude_user;
	attr->exclude_kernel = found.exclude_kernel;
	return NULL;
}

static void list_event(int index, string_vec *names)
{
	pfm_event_info_t event = { .size = sizeof(event) };
	if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS || event.equiv)
		return;
	bool has_umasks = false;
	for (int i = 0; i < event.nattrs; i++) {
		pfm_event_attr_info_t umask = { .size = sizeof(umask) };
		if (pfm.get_event_attr_info(index, i, PFM_OS_NONE, &umask) != PFM_SUCCESS ||
		    umask.type != PFM_ATTR_UMASK || umask.equiv)
			continue;
		vec_push(names, text_to_lower(xasprintf("%s.%s", event.name, umask.name)));
		has_umasks = true;
	}
	if (!has_umasks)
		vec_push(names, text_to_lower(xstrdup(event.name)));
}

// Moves *pmu on to the next model that describes this CPU's cores. The library may be newer than
// the header, so only it knows where the models end.
static bool next_model(int *pmu, pfm_pmu_info_t *info)
{
	while (is_ready()) {
		*info = (pfm_pmu_info_t){ .size = sizeof(*info) };
		int code = pfm.get_pmu_info(++*pmu, info);
		if (code != PFM_SUCCESS && code != PFM_ERR_NOTSUPP)
			return false;
		if (code == PFM_SUCCESS && info->is_present && info->type == PFM_PMU_TYPE_CORE)
			return true;
	}
	return false;
}

void vendor_list(string_vec *names)
{
	pfm_pmu_info_t info;
	for (int pmu = PFM_PMU_NONE; next_model(&pmu, &info);)
		for (int event = info.first_event; event >= 0; event = pfm.get_event_next(event))
			list_event(event, names);
}
