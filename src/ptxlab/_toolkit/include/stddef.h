#pragma once
// libcu++'s is no constant expression.
#undef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member))
