// The tables of the completion scripts in packaging/completions, which say what each field means.
#pragma once
#include "outline.h"

// Each prints the command's branch of a case statement.
void shells_print_bash(const struct outline *outline);
void shells_print_zsh(const struct outline *outline);
