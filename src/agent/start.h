#pragma once

// What the agent needs of the loader and of libc, whose locks these take.
void start_prepare(void);
void start_as_member(void); // That, and what the board asks for.
