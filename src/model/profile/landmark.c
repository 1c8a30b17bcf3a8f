#include "model/profile/landmark.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

// A line is five lists of hexadecimal words, each ended by a bar, and then the name.
enum head { MODULE, ADDRESS, SIZE, SHAPE_HIGH, SHAPE_LOW, OWN_NAME, OWN_SHAPE, RIVAL, HEAD_WORDS };
enum { CALL_WORDS = sizeof(struct landmark_call) / sizeof(uint32_t) };

void landmark_free(struct landmark *landmark)
{
	free(landmark->name);
	vec_free(&landmark->marks);
	vec_free(&landmark->callees);
	vec_free(&landmark->calls);
}

void landmarks_free(landmark_vec *landmarks)
{
	VEC_EACH(landmark, landmarks)
		landmark_free(landmark);
	vec_free(landmarks);
}

struct landmark *landmarks_around(const landmark_vec *landmarks, uint64_t key)
{
	struct landmark *landmark = vec_find_floor(landmarks, key);
	return landmark && key - landmark->key < landmark->size ? landmark : NULL;
}

struct landmark *landmarks_find(const landmark_vec *landmarks, uint64_t key)
{
	struct landmark *landmark = landmarks_around(landmarks, key);
	return landmark && landmark->key == key ? landmark : NULL;
}

static void print_words(FILE *out, const void *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint32_t word;
		memcpy(&word, (const char *)words + i * sizeof(word), sizeof(word));
		fprintf(out, "%s%" PRIx32, i ? " " : "", word);
	}
	fputc('|', out);
}

char *landmark_format(const struct landmark *landmark)
{
	const uint32_t head[HEAD_WORDS] = {
		landmark->key >> 32,	 landmark->key,	  landmark->size,
		landmark->shape >> 32,	 landmark->shape, landmark->has_own_name,
		landmark->has_own_shape, landmark->rival,
	};
	char *text = NULL;
	FILE *out = xopen_memstream(&text);
	print_words(out, head, HEAD_WORDS);
	print_words(out, landmark->mix, MIX_SIZE / sizeof(uint32_t));
	print_words(out, landmark->marks.items, landmark->marks.count);
	print_words(out, landmark->callees.items, landmark->callees.count);
	print_words(out, landmark->calls.items, landmark->calls.count * CALL_WORDS);
	fputs(landmark->name ?: "", out);
	fclose(out);
	return text;
}

static bool parse_words(const char **text, u32_vec *words)
{
	for (char *end; **text != '|'; *text = end) {
		unsigned long word = strtoul(*text, &end, 16);
		if (end == *text || word > UINT32_MAX)
			return false;
		vec_push(words, word);
	}
	++*text;
	return true;
}

bool landmark_parse(const char *text, struct landmark *zeroed)
{
	AUTO_VEC u32_vec head = { 0 }, mix = { 0 }, calls = { 0 };
	if (!parse_words(&text, &head) || head.count != HEAD_WORDS || !parse_words(&text, &mix) ||
	    mix.count * sizeof(uint32_t) != MIX_SIZE || !parse_words(&text, &zeroed->marks) ||
	    !parse_words(&text, &zeroed->callees) || !parse_words(&text, &calls) ||
	    calls.count % CALL_WORDS)
		return false;
	zeroed->key = (uint64_t)head.items[MODULE] << 32 | head.items[ADDRESS];
	zeroed->name = *text ? text_printable(text) : NULL;
	zeroed->size = head.items[SIZE];
	zeroed->shape = (uint64_t)head.items[SHAPE_HIGH] << 32 | head.items[SHAPE_LOW];
	zeroed->has_own_name = head.items[OWN_NAME];
	zeroed->has_own_shape = head.items[OWN_SHAPE];
	zeroed->rival = head.items[RIVAL];
	memcpy(zeroed->mix, mix.items, MIX_SIZE);
	u32_vec_make_set(&zeroed->marks);
	u32_vec_make_set(&zeroed->callees);
	if (calls.count)
		memcpy(vec_extend(&zeroed->calls, calls.count / CALL_WORDS), calls.items,
		       calls.count * sizeof(uint32_t));
	return zeroed->size && zeroed->size <= INT32_MAX && head.items[ADDRESS] <= INT32_MAX;
}
