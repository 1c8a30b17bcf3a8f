// Every module that the traced processes have loaded, with a number for each of its functions.
#pragma once
#include "abi/board.h"
#include "base/map.h"
#include "binary/elf/functions.h"
#include "binary/elf/symtab.h"

#define NO_FUNCTION UINT32_MAX
#define NO_MODULE UINT32_MAX // Of code that lies in none, such as a JIT's.

struct catalog_module {
	uint64_t first_function; // Its functions are numbered from here, in order.
	struct image *image;
	function_vec functions;
	uint8_t *refusals; // NULL for the system's libraries, whose sites are not checked.
	struct symtab *names;
	bool is_interpreter; // It holds a language's runtime.
	bool runs_scripts;   // It is a program that does nothing else.
};

struct catalog {
	VEC(struct catalog_module) modules;
	uint32_t function_count;
	bool traces_runtimes;  // The user has named the unit, which may be a runtime's function.
	bool runs_scripts;     // The latest program does, so its libraries are not traced.
	struct map tail_calls; // Answers of catalog_may_tail_call.
};

void catalog_free(struct catalog *catalog);
// Takes the image, and returns the plan that traces it, which is the caller's.
struct plan *catalog_add(struct catalog *catalog, struct image *image);
int catalog_find_module(const struct catalog *catalog, const struct module_id *id); // Or -1.

struct location catalog_start(const struct catalog *catalog, uint32_t function);
// The function that covers the address, or NO_FUNCTION.
uint32_t catalog_find(const struct catalog *catalog, struct location at);
// The function that holds the call before this return address, or NO_FUNCTION.
uint32_t catalog_caller(const struct catalog *catalog, struct location returns_to);
bool catalog_is_indirect_call(const struct catalog *catalog, struct location returns_to);
// False only if the code of `from` shows that it cannot jump to `to`.
bool catalog_may_tail_call(struct catalog *catalog, uint32_t from, uint32_t to);
bool catalog_is_system(const struct catalog *catalog, uint32_t function);

// The results are the caller's. The first is NULL for a nameless function; the second is then
// FILE!0xOFFSET, as the third always is. Code in no function or module is "?".
char *catalog_name(struct catalog *catalog, uint32_t function);
char *catalog_label(struct catalog *catalog, uint32_t function);
char *catalog_place(const struct catalog *catalog, struct location at);
// The traced function of the module that has this name or label, or NO_FUNCTION.
uint32_t catalog_lookup(struct catalog *catalog, uint32_t module_index, const char *name);
