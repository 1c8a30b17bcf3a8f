#include "guard/enter/attach/filter.h"
#include "unit.h"

#include <errno.h>
#include <sys/syscall.h>

#define KILL SECCOMP_RET_KILL_PROCESS
#define ALLOW SECCOMP_RET_ALLOW
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

static void filter_may_test_the_number_and_an_argument(void **state)
{
	const struct sock_filter steps[] = {
		LOAD(nr),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 10, 0, 4),
		LOAD(args[2]),
		BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 6),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 6, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, KILL),
		BPF_STMT(BPF_RET | BPF_K, ALLOW),
	};
	assert_int_equal(
		seccomp_run(steps, LENGTH(steps), &(struct seccomp_data){ 10, .args[2] = 7 }),
		KILL);
	assert_int_equal(
		seccomp_run(steps, LENGTH(steps), &(struct seccomp_data){ 10, .args[2] = 5 }),
		ALLOW);
	assert_int_equal(
		seccomp_run(steps, LENGTH(steps), &(struct seccomp_data){ 9, .args[2] = 7 }),
		ALLOW);
}

static void filter_may_compute_its_answer(void **state)
{
	const struct sock_filter steps[] = {
		LOAD(nr),
		BPF_STMT(BPF_ST, 3),
		BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 4),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_MEM, 3),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_RET | BPF_K, KILL),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};
	assert_int_equal(seccomp_run(steps, LENGTH(steps), &(struct seccomp_data){ 5 }), 0x55);
}

static void filter_that_runs_off_its_end_kills(void **state)
{
	const struct sock_filter steps[] = { BPF_STMT(BPF_JMP | BPF_JA, 7),
					     BPF_STMT(BPF_RET | BPF_K, ALLOW) };
	assert_int_equal(seccomp_run(steps, LENGTH(steps), &(struct seccomp_data){ 0 }), KILL);
}

static void filter_that_divides_by_zero_kills(void **state)
{
	const struct sock_filter steps[] = { BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
					     BPF_STMT(BPF_RET | BPF_K, ALLOW) };
	assert_int_equal(seccomp_run(steps, LENGTH(steps), &(struct seccomp_data){ 0 }),
			 SECCOMP_RET_KILL_THREAD);
}

static const char *fatal_call_given(uint32_t number, uint32_t action)
{
	const struct sock_filter steps[] = {
		LOAD(nr),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, ALLOW),
	};
	return filter_find_fatal_call(steps, LENGTH(steps), &(struct filter_needs){ 0 }) ?: "none";
}

static void refusal_is_fatal_only_to_the_way_home(void **state)
{
	assert_string_equal(fatal_call_given(SYS_madvise, SECCOMP_RET_ERRNO | EPERM), "none");
	assert_string_equal(fatal_call_given(SYS_rt_sigreturn, SECCOMP_RET_ERRNO | EPERM),
			    "rt_sigreturn");
}

static void unknown_action_is_fatal(void **state)
{
	assert_string_equal(fatal_call_given(SYS_madvise, 0x12340000), "madvise");
}

RUN_TESTS(TEST(filter_may_test_the_number_and_an_argument), TEST(filter_may_compute_its_answer),
	  TEST(filter_that_runs_off_its_end_kills), TEST(filter_that_divides_by_zero_kills),
	  TEST(refusal_is_fatal_only_to_the_way_home), TEST(unknown_action_is_fatal))
