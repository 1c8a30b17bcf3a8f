// A program whose units do nothing, so that what they cost is all perfguard's.
//
//	units learn	calls serve at a pace that `learn --unit serve` can follow, for 6 s
//	units time	prints the nanoseconds and instructions of one unit, and of one vote
//	units storm	has every unit compute for 15 ms, for 20 s
//	units idle N	starts N threads that each serve ten times a second, for 8 s
//	units forks N	the same with N processes
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline, used))

static volatile long sink, steps;
static volatile int is_storm;

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

// KINDS requests, from 2 to 100, each with a function of its own.
#ifndef KINDS
#define KINDS 2
#endif
#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define FIFTY(X, a, b, c, d, e) TEN(X, a) TEN(X, b) TEN(X, c) TEN(X, d) TEN(X, e)
#define HUNDRED(X) FIFTY(X, 10, 11, 12, 13, 14) FIFTY(X, 15, 16, 17, 18, 19)
#define DEFINE(n)                  \
	OPAQUE void kind_##n(void) \
	{                          \
		sink += (n);       \
	}
#define NAME(n) kind_##n,
HUNDRED(DEFINE)
static void (*const kinds[])(void) = { HUNDRED(NAME) };

OPAQUE void serve(long request)
{
	kinds[request % KINDS]();
	for (double end = is_storm ? now_ns() + 15e6 : 0; is_storm && now_ns() < end;)
		sink++;
}

static void serve_many(long count)
{
	for (long i = 0; i < count; i++)
		serve(i);
}

static void vote_many(long count)
{
	for (long i = 0; i < count; i++)
		kind_100();
}

static double least_ns(void (*many)(long))
{
	enum { CALLS = 20000 };
	double least = 1e9;
	for (int i = 0; i < 500; i++) {
		double start = now_ns();
		many(CALLS);
		double each = (now_ns() - start) / CALLS;
		least = each < least ? each : least;
	}
	return least;
}

static void count_step(int number)
{
	steps++;
}

// With the trap flag set, each instruction raises a signal. That needs no PMU.
static long count_steps(void (*many)(long), long count)
{
	steps = 0;
	signal(SIGTRAP, count_step);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
	many(count);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~0x100ULL);
	return steps;
}

static double instructions(void (*many)(long))
{
	return (double)(count_steps(many, 200) - count_steps(many, 100)) / 100;
}

static void serve_for(double seconds, int batch, int pause_ms)
{
	for (double end = now_ns() + seconds * 1e9; now_ns() < end;) {
		serve_many(batch);
		poll(NULL, 0, pause_ms);
	}
}

static void *serve_slowly(void *unused)
{
	serve_for(8, 1, 100);
	return NULL;
}

// A thread that is woken is what `learn` takes for load.
static void learn(void)
{
	struct pollfd ready = { STDOUT_FILENO, POLLOUT };
	for (double end = now_ns() + 6e9; now_ns() < end; poll(&ready, 1, 0))
		serve_for(0.001, 100, 1);
}

static void start_many(long count, int forks)
{
	pthread_t thread;
	for (long i = 0; i < count; i++) {
		if (!forks) {
			pthread_create(&thread, NULL, serve_slowly, NULL);
		} else if (fork() == 0) {
			serve_slowly(NULL);
			exit(0);
		}
	}
	serve_slowly(NULL);
	while (wait(NULL) > 0)
		continue;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	is_storm = strcmp(mode, "storm") == 0;
	if (strcmp(mode, "learn") == 0) {
		learn();
	} else if (is_storm) {
		serve_for(20, 1, 0);
	} else if (strcmp(mode, "time") == 0) {
		double unit_ns = least_ns(serve_many), vote_ns = least_ns(vote_many);
		printf("%f %f %f %f\n", unit_ns, vote_ns, instructions(serve_many),
		       instructions(vote_many));
	} else if (argc == 3) {
		start_many(strtol(argv[2], NULL, 10), strcmp(mode, "forks") == 0);
	} else {
		return 2;
	}
	return 0;
}
