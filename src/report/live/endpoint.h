// The HTTP server of /metrics. It has no thread, and never blocks: its owner polls and runs it.
#pragma once
#include "base/error.h"

struct endpoint;
typedef char *endpoint_page(void *context); // The result is freed.

// The address is PORT, HOST:PORT or [IPV6]:PORT. Without a host, it is 127.0.0.1.
MUST_CHECK struct error *endpoint_open(const char *address, endpoint_page *page, void *context,
				       struct endpoint **out);
void endpoint_close(struct endpoint *endpoint);
// Run it when this is readable, or when the timeout, which may be -1, has passed.
int endpoint_fd(const struct endpoint *endpoint);
int endpoint_timeout_ms(const struct endpoint *endpoint);
void endpoint_run(struct endpoint *endpoint);
