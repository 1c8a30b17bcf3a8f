// A supervisor's answer to `top`.
#include "fuzz.h"
#include "report/live/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xasprintf("%.*s", (int)size, size ? (const char *)data : "");
	AUTO_SNAPSHOT struct snapshot first, second = { 0 };
	AUTO_FREE char *again = snapshot_decode(text, &first) ? snapshot_encode(&first) : NULL;
	PROMISE(!again || snapshot_decode(again, &second));
	return 0;
}
