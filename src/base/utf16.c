#include "base/utf16.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define UTF8_MARK "\ufeff"
#define REMEDY "Save it as UTF-8."

static struct error *convert(const char **text, size_t *size, char **copy)
{
	// A static build fails here, unless glibc's converters are installed beside it.
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if (converter == (iconv_t)-1)
		return error_hint(error_os(errno, "cannot convert it from UTF-16"), REMEDY);
	size_t unread = *size, room = 2 * *size;
	char *in = (char *)*text, *end = *copy = xcalloc(room + 1, 1);
	iconv(converter, &in, &unread, &end, &room);
	iconv_close(converter);
	*text = *copy;
	*size = end - *copy;
	return unread ? error_hint(error_new("it is damaged UTF-16"), "Save it again, as UTF-8.")
		      : NULL;
}

struct error *utf16_decode(const char **text, size_t *size, char **copy)
{
	if (*size < 2)
		return NULL;
	if (memcmp(*text, "\xff\xfe", 2) == 0 || memcmp(*text, "\xfe\xff", 2) == 0)
		return convert(text, size, copy);
	if (memchr(*text, '\0', 2))
		return error_hint(error_new("it " NOT_TEXT), REMEDY);
	if (*size >= strlen(UTF8_MARK) && memcmp(*text, UTF8_MARK, strlen(UTF8_MARK)) == 0) {
		*text += strlen(UTF8_MARK);
		*size -= strlen(UTF8_MARK);
	}
	return NULL;
}
