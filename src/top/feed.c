#include "top/feed.h"

#include "base/clock.h"
#include "watch/seat.h"

#include <poll.h>

enum { LONGEST_ANSWER = 16 << 20 };

static void hang_up(struct feed *feed)
{
	if (feed->is_asking)
		close(feed->connection);
	feed->is_asking = false;
	vec_free(&feed->answer);
}

static void drop_oldest(struct feed *feed)
{
	snapshot_free(feed->history.items);
	memmove(feed->history.items, feed->history.items + 1,
		--feed->history.count * sizeof(*feed->history.items));
}

void feed_free(struct feed *feed)
{
	hang_up(feed);
	VEC_EACH(snapshot, &feed->history)
		snapshot_free(snapshot);
	vec_free(&feed->history);
}

void feed_ask(struct feed *feed, const char *store_path, unsigned seat)
{
	if (feed->is_asking)
		return;
	feed->connection = seat_call(store_path, seat);
	feed->is_asking = feed->connection >= 0;
	feed->asked_ns = clock_now_ns();
	if (!feed->is_asking)
		feed_free(feed);
}

static void take_answer(struct feed *feed)
{
	struct snapshot latest;
	vec_push(&feed->answer, '\0');
	if (!snapshot_decode(feed->answer.items, &latest)) {
		snapshot_free(&latest);
		return;
	}
	while (feed->history.count && feed->history.items[0].supervisor != latest.supervisor)
		drop_oldest(feed);
	while (feed->history.count > 1 &&
	       latest.taken_ns - feed->history.items[1].taken_ns >= FEED_WINDOW_NS)
		drop_oldest(feed);
	vec_push(&feed->history, latest);
}

void feed_listen(struct feed *feed, int64_t deadline_ns)
{
	while (feed->is_asking &&
	       poll(&(struct pollfd){ feed->connection, POLLIN }, 1,
		    (int)(MAX(deadline_ns - clock_now_ns(), 0) / NS_PER_MS)) == 1) {
		char text[1 << 14];
		ssize_t got = read(feed->connection, text, sizeof(text));
		if (got > 0 && feed->answer.count < LONGEST_ANSWER) {
			memcpy(vec_extend(&feed->answer, got), text, got);
		} else {
			take_answer(feed);
			hang_up(feed);
		}
	}
}
