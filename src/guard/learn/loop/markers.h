// Chooses the call sites at which a loop's units start.
#pragma once
#include "guard/learn/loop/finder.h"

void markers_add(const struct finder *finder, const struct site_stats *site);
// The site beneath the node `poller` that hands each ready descriptor to its handler, or NULL.
const struct site_stats *markers_find_dispatch(const struct finder *finder, uint32_t poller);
// The poller's other work, such as timers and deferred replies, must not count against a request.
void markers_add_beside(const struct finder *finder, uint32_t poller,
			const struct site_stats *dispatch);
// A handler may serve several requests before it returns. Then the call that reads each is a
// marker.
void markers_add_inner(const struct finder *finder, const struct site_stats *outer);
