// Names of C++ and Rust functions, short enough for a line of text.
#pragma once

// A long name loses its arguments, as in std::thread::_State_impl<...>::_M_run, and the marks that
// only a linker needs. Any other stays as it is. The result is the caller's.
char *brief_name(const char *name);
