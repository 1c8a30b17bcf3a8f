// Where the incidents of a report come from.
#pragma once
#include "base/map.h"
#include "model/store/reader.h"

// The run that an incident is from. Its texts are printable and borrowed, or NULL if unknown.
struct run_origin {
	const char *store, *host, *program, *program_id;
	uint32_t store_number, host_number, run_number;
};

// Containers often share a name, so a host is known by its store as well.
struct host {
	char *store, *name;
};

// A zeroed one is empty.
struct hosts {
	VEC(struct host) all;
	VEC(struct run_origin) runs;
	bool has_several_stores;
	struct map number_of_host, stores_of_name;
};

void hosts_free(struct hosts *hosts);
// Returns the run's number. Its origin lasts as long as the hosts do.
uint32_t hosts_add_run(struct hosts *hosts, uint32_t store_number, const char *store,
		       const struct stored_run *run);

// These results are the caller's.
// "web1"; or "web1 in a.db" if other stores know the name too. One with no name goes by its store.
char *hosts_label(const struct hosts *hosts, uint32_t number);
// An incident, as --incident takes it: "12", or "a.db:12" if there are several stores.
char *hosts_cite(const struct hosts *hosts, uint32_t number, int64_t id);
