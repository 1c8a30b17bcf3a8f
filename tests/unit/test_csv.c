#include "base/csv.h"
#include "base/file.h"
#include "unit.h"

#include <math.h>

// Reads the column "b" as numbers.
static struct error *sum_of_b(const void *bytes, size_t size, double *sum)
{
	AUTO(fclose) FILE *stream = fmemopen((void *)bytes, size, "r");
	AUTO(csv_free) struct csv *csv = NULL;
	struct error *err = csv_open(stream, "table", &csv);
	*sum = 0;
	bool has_row;
	while (!err && !(err = csv_next(csv, &has_row)) && has_row) {
		double number = 0;
		assert_true(csv_find(csv, "b") >= 0);
		err = csv_number(csv, csv_find(csv, "b"), &number);
		*sum += number;
	}
	return err;
}

static void every_dialect_gives_the_same_numbers(void **state)
{
	static const char *const tables[] = {
		"a,b\nx,1234.5\ny,2\n",
		"\ufeff\"b\",a\r\n1234.5,x\r\n2,y",
		"a;B\rx;1234,5\ry;2\r",
		"sep=;\na;b\nx;1.234,5\n;\n\ny;2\n",
		"Counts, by run\n\na\tb\tc\nx\t1\u202f234,5\t0\ny\t 2 \n",
		"Title,,\nDate,2024,\n,,\na,b,c\n\"x,\"\"\n\",\"1,234.5\",0\n# note\na,b,c\ny,2,0,\n",
		"Title\nb\n1.2345E+03\n2\n",
		"```csv\na,b\nx,1234.5\ny,2\n```\n",
		",a,b\n0,x,1234.5\n1,y,2\n",
		"a;b\nx;1.234\ny;2,5\n",
	};
	for (size_t i = 0; i < LENGTH(tables); i++) {
		double sum;
		assert_succeeds(sum_of_b(tables[i], strlen(tables[i]), &sum));
		assert_float_equal(sum, 1236.5, 0);
	}
}

static void a_missing_count_is_not_zero(void **state)
{
	const char table[] = "a,b\n1,<not counted>\n";
	double sum;
	assert_succeeds(sum_of_b(table, strlen(table), &sum));
	assert_true(isnan(sum));
}

static void a_doubtful_table_is_refused_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "a;b\nx;1,234\n", "could be 1234 or 1.234" },
		{ "a,b\nx,1\nx,1\ny,1,5\n", "line 4: there are 3 cells" },
		{ "a,b\nx,12ms\n", "line 2: '12ms' under 'b'" },
		{ "a,b\nx,1\ny,\"2\n", "line 3: a quote is never closed" },
		{ "1,2\n3,4\n", "no header" },
		{ "\n\n", "empty" },
	};
	double sum;
	for (size_t i = 0; i < LENGTH(cases); i++)
		assert_fails_with(sum_of_b(cases[i][0], strlen(cases[i][0]), &sum), cases[i][1]);
	assert_fails_with(sum_of_b("PK\3\4\0\0", 6, &sum), "not text");
}

RUN_TESTS(TEST(every_dialect_gives_the_same_numbers), TEST(a_missing_count_is_not_zero),
	  TEST(a_doubtful_table_is_refused_with_its_cause))
