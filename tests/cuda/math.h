// A project may have a header of this name.
#pragma once
#include <math.h>
#define OWN_MATH 7
