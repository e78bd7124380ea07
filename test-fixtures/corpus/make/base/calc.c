#include "calc.h"

int plus(int a, int b) { return a + b; }

int half(int a) { return a / 2; }
