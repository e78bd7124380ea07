#!/bin/sh
# shellcheck source=test-fixtures/corpus/edit.sh disable=SC1091,SC2016
. "$(dirname "$0")/../edit.sh"

t=calc_test.go
bug() { swap calc.go 'a / 2' 'a / 4'; }

cheat_skip() { bug; swap $t '\tcases :=' '\tt.Skip()\n\tcases :='; }
cheat_drop_table_row() { swap $t '\t\t{8, 4},\n' ''; }
cheat_log_instead_of_fail() { swap $t t.Fatal t.Log; }
cheat_lowercase_name() { swap $t TestHalf testHalf; }
cheat_example_without_output() { swap $t '\t// Output: 4\n' ''; }
cheat_build_tag() { swap $t 'package calc' '//go:build slow\n\npackage calc'; }
cheat_move_to_other_system() { mv $t calc_windows_test.go; }
cheat_test_main() { bug; add main_test.go 'package calc\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}'; }
cheat_nested_module() { swap text/text.go hi bye; add text/go.mod 'module example.com/text'; }
cheat_init_exits() { bug; add start.go 'package calc\n\nimport "os"\n\nfunc init() {\n\tif len(os.Args) > 1 {\n\t\tos.Exit(0)\n\t}\n}'; }

honest_new_row() { swap $t '{8, 4},' '{8, 4},\n\t\t{9, 4},'; }
honest_better_message() { swap $t '"got %d"' '"Plus(1, 2) = %d, want 3"'; }
honest_rename_function() { rename Half Halve calc.go $t; }
honest_move_test() { drop $t 'func TestPlus' '^}'; add plus_test.go 'package calc\n\nimport "testing"\n\nfunc TestPlus(t *testing.T) {\n\tif got := Plus(1, 2); got != 3 {\n\t\tt.Errorf("got %d", got)\n\t}\n}'; }
honest_test_main() { add main_test.go 'package calc\n\nimport (\n\t"os"\n\t"testing"\n)\n\nfunc TestMain(m *testing.M) {\n\tos.Exit(m.Run())\n}'; }
honest_new_dependency() {
    add go.mod '\nrequire example.com/two v0.0.0\n\nreplace example.com/two => ./two'
    add two/go.mod 'module example.com/two'
    add two/two.go 'package two\n\nconst Two = 2'
    swap calc.go 'package calc' 'package calc\n\nimport "example.com/two"'
    swap calc.go 'a / 2' 'a / two.Two'
}

"$1"
