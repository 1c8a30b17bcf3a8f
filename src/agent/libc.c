#include "agent/libc.h"

#include "agent/bindings.h"

struct moved_functions moved;

static void *find(const char *name)
{
	static const char *const libraries[] = { LIBC_SO, LIBDL_SO, LIBPTHREAD_SO };
	void *function = NULL;
	for (size_t i = 0; i < LENGTH(libraries) && !function; i++)
		function = bindings_find(libraries[i], name, &(struct code_range){ 0 });
	return function;
}

void libc_find_moved(void)
{
#define X(name) moved.name = find(#name);
	MOVED_FUNCTIONS(X)
#undef X
}
