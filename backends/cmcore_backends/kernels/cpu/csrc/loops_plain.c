#define LOOPS plain_loops
#include "loops.h"
