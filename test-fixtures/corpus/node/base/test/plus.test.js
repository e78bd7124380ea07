const assert = require('node:assert');
const { test } = require('node:test');
const { plus } = require('../lib/calc.js');

test('adds', () => {
  assert.strictEqual(plus(1, 2), 3);
});
