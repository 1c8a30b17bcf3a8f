// Gathers the records of many events in a ring for each CPU, and feeds them to a sink in order.
#pragma once
#include "pmu/backend.h"
#include "pmu/group.h"

struct sampler;
// The events are the group that samples. They and the sink are borrowed. The follower is a second
// sink, which hears of everything but the samples.
MUST_CHECK struct error *sampler_new(const struct event *events, size_t count,
				     const struct sample_sink *sink, struct sample_sink follower,
				     struct sampler **out);
void sampler_free(struct sampler *sampler); // Accepts NULL.

// Sends a group's records to its CPU's ring. It is either the group that samples, or a tracker.
MUST_CHECK struct error *sampler_connect(struct sampler *sampler, const struct group *group,
					 int cpu, bool is_tracker);
void sampler_list_descriptors(const struct sampler *sampler, pollfd_vec *fds);
void sampler_drain(struct sampler *sampler);
// The kernel reports a loss in the next record that fits, so at the end some may be unreported.
void sampler_report_late_losses(struct sampler *sampler, uint64_t lost_in_all);
