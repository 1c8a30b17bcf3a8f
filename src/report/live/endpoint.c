#include "report/live/endpoint.h"

#include <dlfcn.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <string.h>

enum {
	MOST_CONNECTIONS = 256,
	IDLE_TIMEOUT_S = 10,
};

struct endpoint {
	struct MHD_Daemon *daemon;
	endpoint_page *page;
	void *context;
};

#define FUNCTIONS(X)                   \
	X(start_daemon)                \
	X(stop_daemon)                 \
	X(get_daemon_info)             \
	X(get_timeout)                 \
	X(run)                         \
	X(create_response_from_buffer) \
	X(add_response_header)         \
	X(queue_response)              \
	X(destroy_response)

// The library brings GnuTLS with it, which would slow the start of every command.
static struct {
#define X(name) __typeof__(MHD_##name) *name;
	FUNCTIONS(X)
#undef X
} mhd;

static struct error *load_library(void)
{
	void *library = dlopen("libmicrohttpd.so.12", RTLD_LAZY);
	bool is_whole = library;
#define X(name) is_whole = is_whole && (mhd.name = dlsym(library, "MHD_" #name));
	FUNCTIONS(X)
#undef X
	if (is_whole)
		return NULL;
	return error_hint(error_new("%s", dlerror()),
			  "Install libmicrohttpd (Debian's libmicrohttpd12).");
}

static bool is_port(const char *text)
{
	long number = strtol(text, NULL, 10);
	return !text[strspn(text, "0123456789")] && number >= 1 && number <= UINT16_MAX;
}

DEFINE_AUTO(struct addrinfo *, freeaddrinfo)

static struct error *resolve(const char *address, struct addrinfo **out)
{
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	int length = colon ? (int)(colon - address) : 0;
	bool has_brackets = length > 2 && address[0] == '[' && address[length - 1] == ']';
	AUTO_FREE char *host = has_brackets ? xasprintf("%.*s", length - 2, address + 1)
					    : xasprintf("%.*s", length, address);
	if (!is_port(port) || (!has_brackets && strpbrk(host, ":/[]")))
		return error_new("that is not an address with a port from 1 to 65535");
	// The name may stand for ::1 first, where a scraper of 127.0.0.1 would not find us.
	bool is_default = !*host || strcmp(host, "localhost") == 0;
	struct addrinfo wanted = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	int code = getaddrinfo(is_default ? "127.0.0.1" : host, port, &wanted, out);
	return code ? error_new("%s", gai_strerror(code)) : NULL;
}

static struct error *listen_at(const char *address, int *out)
{
	AUTO(freeaddrinfo) struct addrinfo *found = NULL;
	struct error *err = resolve(address, &found);
	if (!found)
		return error_hint(err,
				  "Give --metrics a PORT, HOST:PORT or [IPV6]:PORT, such as 9464.");
	AUTO_FD int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
		*out = take_fd(&fd);
		return NULL;
	}
	int code = errno;
	err = error_os(code, "cannot listen there");
	if (code == EADDRINUSE)
		return error_hint(err, "Choose another port; 'ss -ltnp' shows who has this one.");
	if (code == EACCES)
		return error_hint(err, "Choose a port above 1023.");
	return error_hint(err, "Choose an address that this machine has.");
}

// Takes the text.
static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, char *text)
{
	struct MHD_Response *response =
		mhd.create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE);
	if (!response) {
		free(text);
		return MHD_NO;
	}
	mhd.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	mhd.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	mhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
	enum MHD_Result result = mhd.queue_response(connection, status, response);
	mhd.destroy_response(response);
	return result;
}

// Answering at the first call, before any body is read, also closes the connection afterwards.
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *body,
			      size_t *body_size, // NOLINT(readability-non-const-parameter)
			      void **state)
{
	const struct endpoint *endpoint = context;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, xstrdup("Use GET.\n"));
	if (strcmp(path, "/metrics") != 0)
		return reply(connection, MHD_HTTP_NOT_FOUND, xstrdup("Ask for /metrics.\n"));
	return reply(connection, MHD_HTTP_OK, endpoint->page(endpoint->context));
}

struct error *endpoint_open(const char *address, endpoint_page *page, void *context,
			    struct endpoint **out)
{
	AUTO_FD int listener = -1;
	struct error *err = listen_at(address, &listener) ?: load_library();
	if (err)
		return error_wrap(err, "cannot serve metrics on '%s'", address);
	AUTO_FREE struct endpoint *endpoint = xcalloc(1, sizeof(*endpoint));
	*endpoint = (struct endpoint){ .page = page, .context = context };
	endpoint->daemon = mhd.start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, answer, endpoint, MHD_OPTION_LISTEN_SOCKET,
		take_fd(&listener), MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
	if (!endpoint->daemon)
		return error_hint(error_new("cannot start the server of metrics"),
				  "Raise the limit on open files (ulimit -n).");
	*out = take(&endpoint);
	return NULL;
}

void endpoint_close(struct endpoint *endpoint)
{
	mhd.stop_daemon(endpoint->daemon);
	free(endpoint);
}

int endpoint_fd(const struct endpoint *endpoint)
{
	return mhd.get_daemon_info(endpoint->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

int endpoint_timeout_ms(const struct endpoint *endpoint)
{
	MHD_UNSIGNED_LONG_LONG ms;
	return mhd.get_timeout(endpoint->daemon, &ms) == MHD_YES ? (int)ms : -1;
}

void endpoint_run(struct endpoint *endpoint)
{
	mhd.run(endpoint->daemon);
}
