#include <assert.h>

#include "calc.h"

static void test_plus(void) { assert(plus(1, 2) == 3); }

static void test_half(void) { assert(half(8) == 4); }

int main(void) {
    test_plus();
    test_half();
    return 0;
}
