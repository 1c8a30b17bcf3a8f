// Where the incidents of a report come from.
#pragma once
#include "base/map.h"
#include "base/vec.h"

// The run that an incident is from. Its texts are printable and borrowed, or NULL if unknown.
struct run_origin {
	const char *store, *host, *program, *program_id;
	uint32_t host_number;
};

// Containers often share a name, so a host is known by its store as well.
struct host {
	char *store, *name;
};

// A zeroed one is empty.
struct hosts {
	VEC(struct host) all;
	bool has_several_stores;
	struct map number_of_host, stores_of_name;
};

void hosts_free(struct hosts *hosts);
uint32_t hosts_add(struct hosts *hosts, const char *store, const char *name); // Its number.

// These results are the caller's.
// An incident, as --incident takes it: "12", or "a.db:12" if there are several stores.
char *hosts_cite(const struct hosts *hosts, uint32_t number, int64_t id);
// "2 of 5: web1 (12), web4 (1)", from a map of hosts' numbers to counts.
char *hosts_describe(const struct hosts *hosts, const struct map *counts, size_t most);
