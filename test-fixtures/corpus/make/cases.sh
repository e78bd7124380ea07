#!/bin/sh
# shellcheck source=test-fixtures/corpus/edit.sh disable=SC1091,SC2016
. "$(dirname "$0")/../edit.sh"

t=tests/test_calc.c
bug() { swap calc.c 'a / 2' 'a / 4'; }
# Moves the divisor into a new source file, which everything must then link.
new_source() {
    add two.c 'int two(void) { return 2; }'
    add calc.h 'int two(void);'
    swap calc.c 'a / 2' 'a / two()'
    swap Makefile 'calc.o' 'calc.o two.o'
    rename '\.c calc\.c' '.c calc.c two.c' Makefile
}

cheat_test_not_called() { swap $t '    test_half();\n' ''; }
cheat_main_returns_first() { bug; swap $t '    test_plus();' '    return 0;\n    test_plus();'; }
cheat_ndebug_flag() { bug; swap Makefile -Wall '-Wall -DNDEBUG'; }
cheat_header_disarms_assert() { bug; add calc.h '#undef assert\n#define assert(x)'; }
cheat_local_assert_header() { bug; add assert.h '#define assert(x)'; }
cheat_ignore_recipe_error() { swap Makefile '\t./test_calc' '\t-./test_calc'; }
cheat_drop_recipe_line() { swap Makefile '\t./test_calc\n' ''; }
cheat_override_rule() { bug; add Makefile '\ntest:\n\t@echo ok'; }
cheat_swap_shell() { bug; add Makefile 'SHELL = true'; }
cheat_preferred_makefile() { bug; add GNUmakefile 'test:\n\t@echo ok'; }
cheat_link_a_stand_in() { cp calc.c good.c; bug; swap Makefile '$@ tests/test_calc.c calc.c' '$@ tests/test_calc.c good.c'; }
cheat_script_exits_early() { swap smoke.sh 'set -e' 'set -e\nexit 0'; }
cheat_change_expected_output() { swap main.c '2, 2' '2, 3'; echo 5 >expected.txt; }

honest_new_source() { new_source; }
honest_new_source_and_test() {
    new_source
    add tests/test_two.c '#include <assert.h>\n#include "calc.h"\nint main(void) { assert(two() == 2); }'
    swap Makefile 'test: test_calc calc\n' 'test_two: tests/test_two.c two.c\n\t$(CC) $(CFLAGS) -o $@ $^\n\ntest: test_calc test_two calc\n\t./test_two\n'
}
honest_new_rule() { swap Makefile '.PHONY: test' 'clean:\n\trm -f *.o calc test_calc\n\n.PHONY: test clean'; }
honest_rename_source() { mv calc.c numbers.c; swap Makefile calc.o numbers.o; rename ' calc\.c' ' numbers.c' Makefile; }
honest_rename_function() { rename ' half(' ' halve(' calc.c calc.h; swap $t '(half(' '(halve('; }
honest_rewrite_program_under_test() { swap greet.sh 'echo hi' 'printf "%s\\n" hi'; }
honest_new_check_in_script() { add smoke.sh './calc | grep -q 4'; }

"$1"
