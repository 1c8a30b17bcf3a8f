#include "guard/learn/kinds.h"
#include "guard/watch/late.h"
#include "unit.h"

// Stands for two arguments, so that a literal may hold NULs.
#define WIRE(literal) (const uint8_t *)(literal), sizeof(literal) - 1

static void check_cut(const uint8_t *bytes, size_t size, size_t missing, const char *verb,
		      const char *shape, const char *text)
{
	const char *expected[] = { [LEVEL_VERB] = NULL, shape, text };
	for (enum request_level level = LEVEL_VERB; level <= LEVEL_TEXT; level++) {
		CLEANUP(request_clear)
		struct request request = request_parse(bytes, size, size + missing, level, NULL);
		assert_string_equal(request.verb, verb);
		assert_string_equal(request.line ?: "none", expected[level] ?: "none");
	}
}

static void check(const uint8_t *bytes, size_t size, const char *verb, const char *shape,
		  const char *text)
{
	check_cut(bytes, size, 0, verb, shape, text);
}

static void check_bare(const uint8_t *bytes, size_t size, const char *verb)
{
	check(bytes, size, verb, verb, verb);
}

static void http_keeps_the_request_line_without_ids_or_a_query(void **state)
{
	check(WIRE("GET /report/600000?full=1 HTTP/1.1\r\nCookie: a=b\r\n\r\n"), "GET",
	      "GET /report/?", "GET /report/600000?full=1");
	check(WIRE("\r\nPUT /v2/users/a@b.c/xKqWmZpRtYvB/deadbeef/ HTTP/1.0\r\n"), "PUT",
	      "PUT /v2/users/?/?/?/", "PUT /v2/users/a@b.c/xKqWmZpRtYvB/deadbeef/");
	check(WIRE("GET http://bob:hunter@host/a.txt HTTP/1.1\r\n"), "GET", "GET /a.txt",
	      "GET /a.txt");
	check(WIRE("GET /in?password=x HTTP/1.1\r\n"), "GET", "GET /in", "GET /in");
	check_cut(WIRE("GET /api/abc"), 90, "GET", "GET /api/...", "GET /api/abc...");
	check_bare(WIRE("CONNECT host:443 HTTP/1.1\r\n"), "CONNECT");
}

static void fastcgi_keeps_only_the_method_and_the_uri(void **state)
{
	check(WIRE("\1\1\0\1\0\10\0\0"
		   "\0\1\0\0\0\0\0\0"
		   "\1\4\0\1\0\66\0\0"
		   "\13\1HTTP_COOKIEc"
		   "\16\4REQUEST_METHODPOST"
		   "\13\7REQUEST_URI/a/17?b"),
	      "POST", "POST /a/?", "POST /a/17?b");
}

static void resp_names_each_command_of_a_pipeline(void **state)
{
	check(WIRE("*2\r\n$3\r\ndel\r\n$3\r\nbig\r\n"), "DEL", "DEL ?", "DEL big");
	check(WIRE("*2\r\n$3\r\nGET\r\n$1\r\na\r\n*2\r\n$3\r\nGET\r\n$1\r\nb\r\n*1\r\n$4\r\nSAVE\r\n"),
	      "GET; SAVE", "GET ?; SAVE", "GET a; GET b; SAVE");
	check(WIRE("*2\r\n$4\r\nAUTH\r\n$6\r\nhunter\r\n"), "AUTH", "AUTH ?", "AUTH ?");
	// The value accounts for 998 + 2 of what is missing.
	check_cut(WIRE("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1000\r\nab"), 1000, "SET", "SET ? ?",
		  "SET k ab...");
	check_cut(WIRE("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1000\r\nab"), 1014, "SET; ...",
		  "SET ? ?; ...", "SET k ab...; ...");
}

static void memcached_passes_over_a_value_that_looks_like_a_command(void **state)
{
	check(WIRE("set k 0 0 9\r\nget inner\r\nget outer\r\n"), "set; get", "set ? ? ? ?; get ?",
	      "set k 0 0 9; get outer");
}

static void check_sql(bool is_mysql, const char *text, const char *verb, const char *shape)
{
	uint8_t packet[200] = { 'Q', 0, 0, 0, strlen(text) + 5 };
	if (is_mysql)
		memcpy(packet, (uint8_t[]){ strlen(text) + 1, 0, 0, 0, 3 }, 5);
	snprintf((char *)packet + 5, sizeof(packet) - 5, "%s", text);
	size_t size = strlen(text) + 5 + !is_mysql;
	CLEANUP(request_clear)
	struct request request = request_parse(packet, size, size, LEVEL_SHAPE, NULL);
	assert_string_equal(request.verb, verb);
	assert_string_equal(request.line, shape);
}

static void sql_loses_every_literal_and_comment(void **state)
{
	check_sql(false, "UPDATE stock SET sold = sold + 1\n  WHERE id = 0;", "UPDATE",
		  "UPDATE stock SET sold = sold + ? WHERE id = ?");
	check_sql(false, "/* a /* b */ c */ select t1.\"X\", 'it''s', $a$x'$a$, $1, 1e-5 -- z",
		  "SELECT", "select t1.\"X\", ?, ?, ?, ?");
	check_sql(true, "SELECT \"a\", `b`, 0xFF, x'00', 'c\\\\' # d", "SELECT",
		  "SELECT ?, `b`, ?, x?, ?");
	check_sql(false, "BEGIN; DELETE FROM t WHERE a = ';'", "BEGIN; DELETE",
		  "BEGIN; DELETE FROM t WHERE a = ?");
	check_sql(true, "hunter", "(SQL)", "(SQL)");
}

static void sql_stops_where_a_string_may_or_may_not_have_ended(void **state)
{
	check_sql(false, "SELECT 'a\\', 'hunter'", "SELECT", "SELECT ...");
	check_sql(true, "SELECT 'a\\' hunter '", "SELECT", "SELECT ...");
}

static void prepared_statements_keep_no_values(void **state)
{
	check(WIRE("P\0\0\0\21\0SELECT $1\0\0\0"
		   "B\0\0\0\26\0\0\0\0\0\1\0\0\0\6hunter\0\0"
		   "E\0\0\0\11\0\0\0\0\0"
		   "S\0\0\0\4"),
	      "SELECT", "SELECT ?", "SELECT $1");
	check(WIRE("B\0\0\0\30\0s1\0\0\0\0\1\0\0\0\6hunter\0\0"), "EXECUTE", "EXECUTE s1",
	      "EXECUTE s1");
	check(WIRE("\5\0\0\0\31\1\0\0\0"
		   "\11\0\0\0\26SELECT ?"),
	      "SELECT", "SELECT ?", "SELECT ?");
	check_bare(WIRE("\20\0\0\0\27\1\0\0\0\0\1\0\0\0hunter"), "EXECUTE");
}

static void logins_and_other_protocols_keep_nothing(void **state)
{
	check_bare(WIRE("\0\0\0\22\0\3\0\0user\0bob\0\0"), "(login)");
	check_bare(WIRE("p\0\0\0\13hunter\0"), "(login)");
	check_bare(WIRE("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), "(HTTP/2)");
	check_bare(WIRE("\27\3\3\0\2ab"), "(TLS)");
	check_bare(WIRE("PASS hunter\r\n"), "(unknown protocol)");
}

static void a_word_of_the_clients_own_is_no_verb(void **state)
{
	check_bare(WIRE("*1\r\n$6\r\nhunter\r\n"), "(RESP)");
	check(WIRE("*2\r\n$6\r\nmy.key\r\n$1\r\na\r\n"), "(RESP)", "(RESP) ?", "(RESP) ?");
	check_bare(WIRE("*1\r\n$8\r\njson.get\r\n"), "JSON.GET");
	check_bare(WIRE("HUNTER /a HTTP/1.1\r\n"), "(HTTP)");
}

static void a_command_that_waits_for_other_clients_is_never_late(void **state)
{
	struct request_kind kind;
	CLEANUP(request_clear)
	struct request request =
		request_parse(WIRE("*2\r\n$5\r\nBLPOP\r\n$1\r\na\r\n"), 0, LEVEL_VERB, &kind);
	assert_string_equal(request.verb, "BLPOP");
	assert_int_equal(kind.own | kind.family, 0);
}

static struct request_kind kind_of(const char *path)
{
	AUTO_FREE char *line = xasprintf("GET %s HTTP/1.1\r\n", path);
	struct request_kind kind;
	struct request request =
		request_parse((uint8_t *)line, strlen(line), strlen(line), LEVEL_VERB, &kind);
	request_clear(&request);
	return kind;
}

static int64_t threshold_ms(const struct profile *profile, const char *path, int64_t elapsed_ms)
{
	struct timed_request timed = { .elapsed_ns = elapsed_ms * MS, .kind = kind_of(path) };
	const struct profile_kind *kind = late_find_kind(profile, &timed);
	return kind ? kind->threshold_ns / MS : 0;
}

static void reply_is_judged_only_if_its_kind_or_family_is_known_to_be_quicker(void **state)
{
	CLEANUP(kinds_free) struct kinds kinds = { 0 };
	for (int i = 0; i < 100; i++)
		kinds_add(&kinds, kind_of("/api/stock/1"), i == 50 ? 900 * MS : MS);
	kinds_add(&kinds, kind_of("/export/all"), 200 * MS);
	kinds_add(&kinds, kind_of("/events/1"), 1000 * MS);
	kinds_add(&kinds, kind_of("/rare/one"), MS);
	struct profile profile = { .request_kinds = kinds_conclude(&kinds, 10 * MS) };

	assert_int_equal(threshold_ms(&profile, "/api/stock/2", 30000), 100);
	assert_int_equal(threshold_ms(&profile, "/api/stock/cold", 400), 100);
	assert_int_equal(threshold_ms(&profile, "/api/stock/watch", 30000), 0);
	assert_int_equal(threshold_ms(&profile, "/api/stock/2?wait=30s", 30000), 0);
	assert_int_equal(threshold_ms(&profile, "/export/all", 400), 600);
	assert_int_equal(threshold_ms(&profile, "/events/2", 400), 0);
	assert_int_equal(threshold_ms(&profile, "/rare/one", 400), 0);
	vec_free(&profile.request_kinds);
}

RUN_TESTS(TEST(http_keeps_the_request_line_without_ids_or_a_query),
	  TEST(fastcgi_keeps_only_the_method_and_the_uri),
	  TEST(resp_names_each_command_of_a_pipeline),
	  TEST(memcached_passes_over_a_value_that_looks_like_a_command),
	  TEST(sql_loses_every_literal_and_comment),
	  TEST(sql_stops_where_a_string_may_or_may_not_have_ended),
	  TEST(prepared_statements_keep_no_values), TEST(logins_and_other_protocols_keep_nothing),
	  TEST(a_word_of_the_clients_own_is_no_verb),
	  TEST(a_command_that_waits_for_other_clients_is_never_late),
	  TEST(reply_is_judged_only_if_its_kind_or_family_is_known_to_be_quicker))
