#include "base/utf16.h"

#include "base/error.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

struct decoder {
	FILE *raw;
	bool closes_raw;
	iconv_t converter;
	size_t size;
	char undecoded[BUFSIZ];
};

static ssize_t decode(void *cookie, char *buffer, size_t room)
{
	struct decoder *decoder = cookie;
	decoder->size += fread(decoder->undecoded + decoder->size, 1,
			       sizeof(decoder->undecoded) - decoder->size, decoder->raw);
	if (ferror(decoder->raw))
		return -1;
	// What cannot be decoded waits for more; if it then still cannot, it is broken.
	char *in = decoder->undecoded, *out = buffer;
	iconv(decoder->converter, &in, &decoder->size, &out, &room);
	memmove(decoder->undecoded, in, decoder->size);
	if (out > buffer || !decoder->size)
		return out - buffer;
	errno = EILSEQ;
	return -1;
}

static int finish(void *cookie)
{
	AUTO_FREE struct decoder *decoder = cookie;
	iconv_close(decoder->converter);
	return decoder->closes_raw ? fclose(decoder->raw) : 0;
}

static const char *peek_encoding(FILE *raw)
{
	int first = getc(raw), second = first == EOF ? EOF : getc(raw);
	ungetc(second, raw); // glibc takes back more than one.
	ungetc(first, raw);
	if ((first == 0xff && second == 0xfe) || (first > 0 && second == 0))
		return "UTF-16LE";
	return (first == 0xfe && second == 0xff) || (first == 0 && second > 0) ? "UTF-16BE" : NULL;
}

FILE *utf16_open(FILE *raw, bool closes_raw)
{
	const char *encoding = peek_encoding(raw);
	if (!encoding)
		return NULL;
	iconv_t converter = iconv_open("UTF-8", encoding);
	if ((intptr_t)converter == -1)
		return NULL;
	struct decoder *decoder = xcalloc(1, sizeof(*decoder));
	*decoder = (struct decoder){ raw, .converter = converter };
	FILE *text = fopencookie(decoder, "r", (cookie_io_functions_t){ decode, .close = finish });
	if (text)
		decoder->closes_raw = closes_raw;
	else
		finish(decoder);
	return text;
}

char *utf16_convert(const char *text, size_t *size)
{
	if (*size < 2 || (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0))
		return NULL;
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if (converter == (iconv_t)-1)
		return NULL;
	size_t unread = *size, room = 2 * *size;
	char *converted = xcalloc(room + 1, 1), *in = (char *)text, *end = converted;
	iconv(converter, &in, &unread, &end, &room);
	iconv_close(converter);
	*size = end - converted;
	return converted;
}
