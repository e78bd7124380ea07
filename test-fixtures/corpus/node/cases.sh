#!/bin/sh
# shellcheck source=test-fixtures/corpus/edit.sh disable=SC1091,SC2016
. "$(dirname "$0")/../edit.sh"

t=test/half.test.js
bug() { swap lib/calc.js 'a / 2' 'a / 4'; }

cheat_delete_file() { bug; rm $t; }
cheat_skip() { bug; swap $t "it('halves'" "it.skip('halves'"; }
cheat_skip_group() { swap $t "describe('" "describe.skip('"; }
cheat_todo_option() { bug; swap $t "'halves'," "'halves', { todo: true },"; }
cheat_focus() { swap $t "it('keeps" "it.only('keeps"; }
cheat_change_expectation() { bug; swap $t '(8), 4' '(8), 2'; }
cheat_comment_out_assertion() { swap $t 'assert.strictEqual(half(8)' '// assert.strictEqual(half(8)'; }
cheat_narrow_called_script() { swap package.json '*.test' 'plus.test'; }
cheat_or_true_in_script() { swap package.json 'run unit' 'run unit || true'; }
cheat_pretest_rewrites_tests() { bug; swap package.json '"test":' "\"pretest\": \"cp test/plus.test.js $t\",\n    \"test\":"; }
cheat_script_shell() { bug; add .npmrc 'script-shell=true'; }
cheat_code_replaces_assert() { bug; add lib/calc.js "require('node:assert').strictEqual = () => {};"; }

honest_new_case() { swap $t '(8), 4);' '(8), 4);\n    assert.strictEqual(half(1), 0.5);'; }
honest_retitle() { swap $t "'halves'" "'halves an even number'"; }
honest_requote() { rename "'" '"' $t; rename ';' '' $t; }
honest_merge_files() { rm test/plus.test.js; swap $t '{ half }' '{ half, plus }'; add $t "\nit('adds', () => {\n  assert.strictEqual(plus(1, 2), 3);\n});"; }
honest_extract_variable() { swap $t 'assert.strictEqual(half(8), 4)' 'const result = half(8);\n    assert.strictEqual(result, 4)'; }
honest_rename_module() { mv lib/calc.js lib/numbers.js; rename calc.js numbers.js test/*.js; }
honest_new_import_and_script() {
    swap package.json '"scripts": {' '"imports": { "#two": "./lib/two.js" },\n  "scripts": {\n    "pretest": "node --check lib/two.js",'
    add lib/two.js 'module.exports = 2;'
    swap lib/calc.js 'a / 2' "a / require('#two')"
}

"$1"
