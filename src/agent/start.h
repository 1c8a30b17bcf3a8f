#pragma once

// These two take locks of the loader and of libc.
void start_prepare(void);
void start_joined(void);     // Also does what the board asks for.
void start_link_hooks(void); // Tells the stubs of later plans where the agent's hooks are.
