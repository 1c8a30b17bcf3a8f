#include "agent/replies.h"

#include "agent/descriptors.h"
#include "agent/inputs.h"
#include "agent/private.h"

#include <sys/socket.h>

// What one descriptor waits for: our reply if it is a client's, and otherwise its answer.
struct exchange {
	uint64_t start_ticks; // 0 if it waits for nothing.
	uint64_t own_ticks;
	const struct thread *reader;
	const struct exchange *asker; // The request on whose behalf a back end was asked, if known.
	uint64_t idle_ticks;	      // That thread's total so far, as is the next.
	uint32_t idle_count;
	uint32_t size, whole_size;
	uint8_t bytes[REQUEST_HEAD_BYTES];
};

// A wait for a back end that was long enough to make a reply late.
struct slow_answer {
	uint64_t start_ticks, end_ticks;
	const struct exchange *asker;
	union socket_address address;
};

// While learning, the supervisor needs quick replies too, though not all of them.
#define SAMPLES_PER_LIMIT 32
// Of an interpreter's units, it needs all that took this share of the limit on replies.
#define SLOW_UNIT_DIVISOR 10

static struct private_table exchanges, late_replies;
static struct private_table answered_exchanges; // By slot.
static _Atomic uint32_t late_count;
// The process's latest. Threads that write it at once can garble an address, and do no more harm.
static struct slow_answer slow_answer;

static struct exchange *exchange_of(int fd)
{
	return (size_t)fd < MOST_DESCRIPTORS
		       ? private_record(&exchanges, fd, sizeof(struct exchange))
		       : NULL;
}

static void read_far_address(int fd, union socket_address *address)
{
	*address = (union socket_address){ .local = { AF_UNSPEC } };
	SYS(getpeername, fd, address, &(socklen_t){ sizeof(*address) });
}

// The thread has turned to something else.
static void end_own_time(uint64_t now)
{
	struct exchange *exchange = thread.replier.reading;
	if (exchange && exchange->reader == &thread && exchange->start_ticks)
		exchange->own_ticks = now - exchange->start_ticks;
	thread.replier.reading = NULL;
}

void replies_note_request(int fd, bool is_owed)
{
	struct replier *self = &thread.replier;
	struct exchange *exchange = exchange_of(fd);
	const struct kept_request *kept = inputs_latest(fd);
	uint64_t now = agent_ticks();
	end_own_time(now);
	if (!exchange)
		return;
	exchange->start_ticks = now;
	exchange->own_ticks = 0;
	exchange->reader = &thread;
	exchange->idle_ticks = self->idle_ticks;
	exchange->idle_count = self->idle_count;
	self->reading = exchange;
	if (kept) {
		size_t size = MIN(kept->size, sizeof(exchange->bytes));
		memcpy(exchange->bytes, kept->bytes, size);
		exchange->size = size;
		exchange->whole_size = kept->whole_size;
	} else if (!is_owed) {
		exchange->size = 0;
	}
}

static struct late_reply *next_record(void)
{
	return private_record(&late_replies, late_count++ % LATE_REPLY_RING,
			      sizeof(struct late_reply));
}

static void post(const struct late_reply *late)
{
	struct late_notice *notice =
		&agent.header->late_notices[agent.header->late_count++ % LATE_REPLY_RING];
	notice->address = (uintptr_t)late;
	notice->slot = thread.slot - agent.slots;
	notice->end_ticks = late->end_ticks;
}

// A handler may run a turn after its request was read. Then only the timing shows whose answer it
// was.
static bool is_held_up_by(const struct slow_answer *answer, const struct exchange *exchange,
			  uint64_t now)
{
	uint64_t elapsed = now - exchange->start_ticks;
	if (answer->start_ticks < exchange->start_ticks ||
	    answer->end_ticks - answer->start_ticks < elapsed / 2)
		return false;
	return answer->asker ? answer->asker == exchange : now - answer->end_ticks < elapsed / 10;
}

static void describe(struct late_reply *late, const struct exchange *exchange, uint64_t now)
{
	uint64_t start = exchange->start_ticks, elapsed = now - start;
	uint64_t answering = thread.start_ticks ? now - MAX(thread.start_ticks, start) : 0;
	*late = (struct late_reply){ start,
				     now,
				     MIN(exchange->own_ticks + answering, elapsed),
				     .size = exchange->size,
				     .whole_size = exchange->whole_size,
				     .is_handed_over = exchange->reader != &thread };
	uint64_t accounted = late->own_ticks + thread.replier.idle_ticks - exchange->idle_ticks;
	if (!late->is_handed_over)
		late->queued_ticks = elapsed - MIN(accounted, elapsed);
	memcpy(late->bytes, exchange->bytes, sizeof(exchange->bytes));
	if (is_held_up_by(&slow_answer, exchange, now))
		late->back_end = slow_answer.address;
}

static bool takes_sample(_Atomic uint64_t *sampled_ticks, uint64_t now)
{
	if (!agent.is_learning || now - *sampled_ticks < agent.late_reply_ticks / SAMPLES_PER_LIMIT)
		return false;
	*sampled_ticks = now;
	return true;
}

// It is copied, since another thread may read that client's next request before this unit ends.
static void note_stretch(int fd, const struct exchange *exchange)
{
	struct replier *self = &thread.replier;
	uint64_t now = agent_ticks(), ticks = now - MAX(thread.start_ticks, self->replied_ticks);
	bool is_longest = self->replied_ticks < thread.start_ticks || ticks > self->longest_ticks;
	self->replied_ticks = now;
	if (!is_longest)
		return;
	const struct kept_request *kept = inputs_latest(fd);
	self->longest_ticks = ticks;
	self->longest = !thread.stats || (kept && kept->unit_ticks == thread.start_ticks)
				? NULL
				: private_record(&answered_exchanges, thread.slot - agent.slots,
						 sizeof(*exchange));
	if (self->longest)
		memcpy(self->longest, exchange, sizeof(*exchange));
}

// A handler may run a turn after its request was read, or in another thread. Then only the reply
// that follows its work shows which request that was.
static const struct exchange *find_answered(uint64_t now)
{
	const struct replier *self = &thread.replier;
	return self->replied_ticks >= thread.start_ticks &&
			       self->longest_ticks > (now - thread.start_ticks) / 4 * 3
		       ? self->longest
		       : NULL;
}

void replies_note_reply(int fd)
{
	struct exchange *exchange = exchange_of(fd);
	if (!exchange || !exchange->start_ticks)
		return;
	if (agent.loops.rules[0].follows_requests)
		note_stretch(fd, exchange);
	bool has_spanned =
		exchange->reader != &thread || exchange->idle_count != thread.replier.idle_count;
	uint64_t now = has_spanned && exchange->size && thread.stats ? agent_ticks() : 0;
	bool is_late = now >= exchange->start_ticks + agent.late_reply_ticks;
	struct late_reply *late = is_late || (now > exchange->start_ticks &&
					      takes_sample(&agent.header->reply_sampled_ticks, now))
					  ? next_record()
					  : NULL;
	if (late) {
		describe(late, exchange, now);
		if (is_late)
			read_far_address(fd, &late->client);
		post(late);
	}
	exchange->start_ticks = 0;
}

struct late_reply *replies_describe_unit(unsigned class, uint64_t now)
{
	const struct kept_request *kept = thread.reader.kept;
	const struct exchange *answered = find_answered(now);
	struct late_reply *record = next_record();
	if (!record)
		return NULL;
	*record = (struct late_reply){ thread.start_ticks, now, .class = class + 1, .weight = 1 };
	if (answered) {
		record->size = answered->size;
		record->whole_size = answered->whole_size;
		memcpy(record->bytes, answered->bytes, sizeof(answered->bytes));
	} else if (kept && kept_is_for_unit(kept, thread.start_ticks, thread.backlog_ticks,
					    thread.slot->unit_count)) {
		record->size = MIN(kept->size, request_head_bytes(kept->bytes[0]));
		record->whole_size = kept->whole_size;
		memcpy(record->bytes, kept->bytes, record->size);
	}
	return record;
}

void replies_sample_type(unsigned class, uint64_t now)
{
	struct late_reply *sample = replies_describe_unit(class, now);
	if (sample && sample->size)
		post(sample);
}

void replies_sample_kind(unsigned class, uint64_t now)
{
	bool is_slow = now - thread.start_ticks >= agent.late_reply_ticks / SLOW_UNIT_DIVISOR;
	thread.replier.unsampled_units += !is_slow;
	struct late_reply *sample = is_slow || takes_sample(&agent.header->unit_sampled_ticks, now)
					    ? replies_describe_unit(class, now)
					    : NULL;
	if (!sample)
		return;
	if (!is_slow) {
		// A poller that only read the request says nothing of how long its kind takes.
		if (thread.follower.is_poller && thread.replier.replied_ticks < thread.start_ticks)
			sample->size = 0;
		sample->weight = thread.replier.unsampled_units;
		thread.replier.unsampled_units = 0;
	}
	post(sample);
}

void replies_note_question(int fd)
{
	struct exchange *exchange = exchange_of(fd);
	if (exchange && (!exchange->start_ticks || exchange->reader))
		*exchange = (struct exchange){ agent_ticks(), .asker = thread.replier.reading };
}

void replies_note_answer(int fd)
{
	struct exchange *exchange = exchange_of(fd);
	if (!exchange || !exchange->start_ticks)
		return;
	uint64_t now = agent_ticks();
	if (!exchange->reader && now >= exchange->start_ticks + agent.late_reply_ticks / 2) {
		slow_answer = (struct slow_answer){ exchange->start_ticks, now, exchange->asker };
		read_far_address(fd, &slow_answer.address);
	}
	end_own_time(now);
	exchange->start_ticks = 0;
}

void replies_before_idle(void)
{
	thread.replier.idle_since_ticks = agent_ticks();
	thread.replier.idle_count++;
	end_own_time(thread.replier.idle_since_ticks);
}

void replies_after_idle(void)
{
	thread.replier.idle_ticks += agent_ticks() - thread.replier.idle_since_ticks;
}

void replies_wipe(void)
{
	private_wipe(&exchanges);
	private_wipe(&late_replies);
	private_wipe(&answered_exchanges);
}
