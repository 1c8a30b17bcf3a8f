#include "agent/backlogs.h"

#include "agent/waits.h"

#include <sys/stat.h>

enum {
	PAUSE_PER_SLICE = 2, // So a job takes at least a third of its thread's time.
	PAUSES_PER_CHECK = 10,
};

static void judge(struct thread *self, uint64_t end_ticks)
{
	const struct rules *rules = &agent.board->rules;
	uint64_t limit = rules->backlog_limit_ticks[self->cutter.loop];
	if (!limit || end_ticks < self->backlog_ticks + limit)
		return;
	for (unsigned i = 0; i < rules->type_count + rules->loop_count; i++)
		if (self->stats->class_seen[i])
			self->stats->classes[i].overran = self->stats->classes[i].latest;
	agent_post_overrun(self, (struct overrun){ self->backlog_ticks, end_ticks,
						   .loop = self->cutter.loop, .is_backlog = true });
}

static void finish(struct thread *self, uint64_t end_ticks, bool is_lone)
{
	struct slots_header *header = agent.header;
	if (!agent.is_learning)
		judge(self, end_ticks);
	else if (is_lone)
		header->lone_backlogs[self->cutter.loop]++;
	else if (end_ticks >= self->backlog_ticks)
		header->backlog_histograms[self->cutter.loop]
					  [bucket_of(end_ticks - self->backlog_ticks)]++;
	self->job.deadline_ticks = 0;
	backlogs_set_start(self, 0);
}

bool backlogs_note_unit(struct thread *self, uint64_t now, uint64_t elapsed, bool overran)
{
	const struct rules *rules = &agent.board->rules;
	uint64_t limit = rules->backlog_limit_ticks[self->cutter.loop];
	// A backlog is for when no single unit is to blame, so one that could be cuts it in two.
	if (limit && (overran || elapsed > limit / 2)) {
		judge(self, self->start_ticks);
		backlogs_set_start(self, now);
		return false;
	}
	if (rules->loops[self->cutter.loop].starts_at_wait &&
	    elapsed >= MAX(rules->shortest_slice_ticks, self->job.slice_ticks)) {
		self->job.slice_ticks = elapsed;
		self->job.slice_fd = self->slot->request_fd;
	}
	return true;
}

static bool is_fed(struct job *job, uint64_t now)
{
	if (job->slice_fd != job->checked_fd || now >= job->checked_until_ticks) {
		struct stat status = { 0 };
		SYS(fstat, job->slice_fd, &status);
		job->is_feed = S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode);
		job->checked_fd = job->slice_fd;
		job->checked_until_ticks =
			now + PAUSES_PER_CHECK * agent.board->rules.longest_pause_ticks;
	}
	return job->is_feed;
}

// A saturated server's waits return at once too, but it reads sockets, and is ready to block. A job
// drains one pipe or terminal; or it reads nothing, and its poll says that more is to come.
static bool was_slice(struct job *job, uint64_t now, const struct call *wait)
{
	if (job->slice_fd < 0)
		return !waits_may_block(wait);
	bool is_same = job->slice_fd == job->last_fd;
	job->last_fd = job->slice_fd;
	return (is_same || (job->is_feed && job->slice_fd == job->checked_fd)) && is_fed(job, now);
}

void backlogs_before_wait(struct thread *self, uint64_t now, const struct call *wait, bool is_lone)
{
	struct job *job = &self->job;
	if (wait && job->slice_ticks && was_slice(job, now, wait))
		job->deadline_ticks =
			MIN(MAX(job->deadline_ticks, now) + PAUSE_PER_SLICE * job->slice_ticks,
			    now + agent.board->rules.longest_pause_ticks);
	job->slice_ticks = 0;
	if (wait && now < job->deadline_ticks)
		self->stats->paused_ticks = job->paused_ticks = now;
	else
		finish(self, now, is_lone);
}

void backlogs_resume(struct thread *self)
{
	if (self->backlog_ticks && !self->start_ticks && agent_ticks() >= self->job.deadline_ticks)
		finish(self, self->job.paused_ticks, false);
}
