#include <stdio.h>

#include "calc.h"

int main(void) { printf("%d\n", plus(2, 2)); }
