#include "report/top/client.h"

#include "base/clock.h"
#include "report/live/top_socket.h"

#include <poll.h>

enum { LONGEST_ANSWER = 16 << 20 };

static void disconnect(struct top_client *client)
{
	if (client->is_asking)
		close(client->connection);
	client->is_asking = false;
	vec_free(&client->answer);
}

static void drop_oldest(struct top_client *client)
{
	snapshot_free(client->history.items);
	memmove(client->history.items, client->history.items + 1,
		--client->history.count * sizeof(*client->history.items));
}

void top_client_free(struct top_client *client)
{
	disconnect(client);
	client->is_refused = false;
	VEC_EACH(snapshot, &client->history)
		snapshot_free(snapshot);
	vec_free(&client->history);
}

void top_client_ask(struct top_client *client, const char *store_path, unsigned number)
{
	if (client->is_asking)
		return;
	client->connection = top_socket_connect(store_path, number);
	client->is_asking = client->connection >= 0;
	client->asked_ns = clock_now_ns();
	if (!client->is_asking)
		top_client_free(client);
}

static void take_answer(struct top_client *client)
{
	struct snapshot latest;
	vec_push(&client->answer, '\0');
	if (!snapshot_decode(client->answer.items, &latest)) {
		snapshot_free(&latest);
		return;
	}
	while (client->history.count && client->history.items[0].supervisor != latest.supervisor)
		drop_oldest(client);
	while (client->history.count > 1 &&
	       latest.taken_ns - client->history.items[1].taken_ns >= RECENT_WINDOW_NS)
		drop_oldest(client);
	vec_push(&client->history, latest);
}

void top_client_receive(struct top_client *client, int64_t deadline_ns)
{
	while (client->is_asking &&
	       poll(&(struct pollfd){ client->connection, POLLIN }, 1,
		    (int)(MAX(deadline_ns - clock_now_ns(), 0) / NS_PER_MS)) == 1) {
		char text[1 << 14];
		ssize_t got = read(client->connection, text, sizeof(text));
		if (got > 0 && client->answer.count < LONGEST_ANSWER) {
			memcpy(vec_extend(&client->answer, got), text, got);
		} else {
			client->is_refused =
				!got && !client->answer.count && !client->history.count;
			take_answer(client);
			disconnect(client);
		}
	}
}
