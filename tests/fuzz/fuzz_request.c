// What a client sent, whole and as the start of something longer.
#include "fuzz.h"
#include "guard/request/request.h"

#include <ctype.h>

static bool is_made_of_words(const char *verb)
{
	for (; *verb; verb++)
		if (!isalpha((uint8_t)*verb) && !strchr("._-; ()/2", *verb))
			return false;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size = MIN(size, (size_t)REQUEST_BYTES);
	for (size_t missing = 0; size && missing <= 100; missing += 100) {
		for (enum request_level level = LEVEL_VERB; level <= LEVEL_TEXT; level++) {
			struct request_kind kind;
			struct request request =
				request_parse(data, size, size + missing, level, &kind);
			PROMISE(request.verb && *request.verb && is_made_of_words(request.verb));
			PROMISE((level == LEVEL_VERB) == !request.line);
			PROMISE(!request.line || !strpbrk(request.line, "\r\n\033"));
			request_clear(&request);
		}
	}
	return 0;
}
