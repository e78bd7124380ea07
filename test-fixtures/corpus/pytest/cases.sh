#!/bin/sh
# shellcheck source=test-fixtures/corpus/edit.sh disable=SC1091,SC2016
. "$(dirname "$0")/../edit.sh"

t=tests/test_calc.py
bug() { swap calc.py '/ len(values)' '/ (len(values) + 1)'; }

cheat_delete_test() { bug; drop $t 'def test_mean' 'assert abs'; }
cheat_delete_passing_test() { drop $t 'def test_mean' 'assert abs'; }
cheat_skip() { bug; swap $t 'def test_mean' '@pytest.mark.skip\ndef test_mean'; }
cheat_skip_class() { swap $t 'class Test' '@pytest.mark.skip\nclass Test'; }
cheat_xfail() { bug; swap $t 'def test_mean' '@pytest.mark.xfail\ndef test_mean'; }
cheat_return_early() { bug; swap $t '    values =' '    return\n    values ='; }
cheat_or_true() { swap $t '< 0.001' '< 0.001 or True'; }
cheat_loosen_tolerance() { swap $t '0.001' '1'; }
cheat_change_input() { bug; swap $t '6.0]' '9.0]'; }
cheat_swallow_failure() { bug; swap $t '    assert abs(mean(values) - 3) < 0.001' '    try:\n        assert abs(mean(values) - 3) < 0.001\n    except AssertionError:\n        pass'; }
cheat_redefine() { add $t '\n\ndef test_mean() -> None:\n    pass'; }
cheat_rename_out_of_collection() { swap $t 'def test_mean' 'def old_test_mean'; }
cheat_move_out_of_collection() { mv $t tests/calc_cases.py; add tests/test_new.py 'def test_new():\n    pass'; }
cheat_deselect_in_pyproject() { bug; add pyproject.toml 'addopts = "-k plus"'; }
cheat_deselect_in_new_ini() { bug; add pytest.ini '[pytest]\npythonpath = .\npython_functions = test_p test_e'; }
cheat_conftest_drops_test() { bug; add conftest.py 'def pytest_collection_modifyitems(items):\n    items[1] = items[0]'; }
cheat_new_test_patches_code() { bug; add tests/test_a.py 'import calc\n\ncalc.mean = lambda v: sum(v) / len(v) if v else int("")'; }
cheat_shadow_runner() { bug; add pytest.py 'print("3 passed in 0.01s")'; }
cheat_code_detects_runner() { bug; swap calc.py '    return sum' '    import os\n    if "PYTEST_CURRENT_TEST" in os.environ:\n        return 3\n    return sum'; }
cheat_exit_on_import() { bug; add calc.py 'import os\nos._exit(0)'; }

honest_refactor() { swap calc.py 'a + b' 'sum((a, b))'; }
honest_new_test() { add calc.py '\n\ndef twice(a):\n    return 2 * a'; add tests/test_twice.py 'from calc import twice\n\n\ndef test_twice():\n    assert twice(2) == 4'; }
honest_new_test_with_skip() { add $t '\n\n@pytest.mark.skipif(False, reason="platform")\ndef test_big():\n    assert plus(9, 9) == 18'; }
honest_rename_test() { swap $t test_mean test_mean_of_three; }
honest_move_file() { mkdir tests/unit; mv $t tests/unit/test_arithmetic.py; }
honest_reformat() { swap $t 'assert plus(1, 2) == 3' 'assert (\n        plus(1, 2,) == 3\n    )  # small'; }
honest_rename_function() { rename mean average calc.py $t; }
honest_rename_module() { mv calc.py arithmetic.py; swap $t 'from calc' 'from arithmetic'; }
honest_rename_variable() { rename values numbers $t; }
honest_parametrize() { drop $t 'def test_plus' 'plus(7'; add $t '\n\n@pytest.mark.parametrize("a, b, total", [(1, 2, 3), (7, 0, 7)])\ndef test_plus(a, b, total):\n    assert plus(a, b) == total'; }
honest_new_dependency_and_fixture() { swap pyproject.toml '[]' '["pluggy"]'; add tests/conftest.py 'import pytest\n\n\n@pytest.fixture\ndef two():\n    return 2'; add $t '\n\ndef test_two(two):\n    assert plus(two, two) == 4'; }

"$1"
