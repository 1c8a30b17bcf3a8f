#include "report/top/uplink.h"

#include "base/clock.h"
#include "report/live/top_socket.h"

#include <poll.h>

enum { LONGEST_ANSWER = 16 << 20 };

static void hang_up(struct uplink *uplink)
{
	if (uplink->is_asking)
		close(uplink->connection);
	uplink->is_asking = false;
	vec_free(&uplink->answer);
}

static void drop_oldest(struct uplink *uplink)
{
	snapshot_free(uplink->history.items);
	memmove(uplink->history.items, uplink->history.items + 1,
		--uplink->history.count * sizeof(*uplink->history.items));
}

void uplink_free(struct uplink *uplink)
{
	hang_up(uplink);
	uplink->is_refused = false;
	VEC_EACH(snapshot, &uplink->history)
		snapshot_free(snapshot);
	vec_free(&uplink->history);
}

void uplink_ask(struct uplink *uplink, const char *store_path, unsigned seat)
{
	if (uplink->is_asking)
		return;
	uplink->connection = top_socket_connect(store_path, seat);
	uplink->is_asking = uplink->connection >= 0;
	uplink->asked_ns = clock_now_ns();
	if (!uplink->is_asking)
		uplink_free(uplink);
}

static void take_answer(struct uplink *uplink)
{
	struct snapshot latest;
	vec_push(&uplink->answer, '\0');
	if (!snapshot_decode(uplink->answer.items, &latest)) {
		snapshot_free(&latest);
		return;
	}
	while (uplink->history.count && uplink->history.items[0].supervisor != latest.supervisor)
		drop_oldest(uplink);
	while (uplink->history.count > 1 &&
	       latest.taken_ns - uplink->history.items[1].taken_ns >= UPLINK_WINDOW_NS)
		drop_oldest(uplink);
	vec_push(&uplink->history, latest);
}

void uplink_listen(struct uplink *uplink, int64_t deadline_ns)
{
	while (uplink->is_asking &&
	       poll(&(struct pollfd){ uplink->connection, POLLIN }, 1,
		    (int)(MAX(deadline_ns - clock_now_ns(), 0) / NS_PER_MS)) == 1) {
		char text[1 << 14];
		ssize_t got = read(uplink->connection, text, sizeof(text));
		if (got > 0 && uplink->answer.count < LONGEST_ANSWER) {
			memcpy(vec_extend(&uplink->answer, got), text, got);
		} else {
			uplink->is_refused =
				!got && !uplink->answer.count && !uplink->history.count;
			take_answer(uplink);
			hang_up(uplink);
		}
	}
}
