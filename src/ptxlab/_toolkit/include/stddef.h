#pragma once
// libcu++'s is no constant expression.
#undef offsetof
#define offsetof(type, member) __builtin_offsetof(type, member)
