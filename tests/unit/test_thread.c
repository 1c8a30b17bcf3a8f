#include "guard/inspect/thread.h"
#include "unit.h"

#include <sys/syscall.h>

static void check_name(long call, const char *expected)
{
	AUTO_FREE char *name =
		thread_call_name(&(struct thread_snapshot){ .has_registers = true, .call = call });
	assert_string_equal(name ?: "none", expected);
}

static void every_call_has_its_name_or_its_number(void **state)
{
	check_name(SYS_read, "read");
	check_name(SYS_mq_timedreceive, "mq_timedreceive");
	check_name(400, "system call 400"); // In a gap of the kernel's table.
	check_name(99999, "system call 99999");
	check_name(-1, "none");
}

RUN_TESTS(TEST(every_call_has_its_name_or_its_number))
