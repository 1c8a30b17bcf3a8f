// The tables of the completion scripts in packaging/completions, which say what each field means.
#pragma once
#include "outline.h"

// Each prints a branch of a case statement for the command, and for every command under it.
void shells_print_bash(const struct outline *outline);
void shells_print_zsh(const struct outline *outline);
