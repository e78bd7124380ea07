const assert = require('node:assert');
const { describe, it } = require('node:test');
const { half } = require('../lib/calc.js');

describe('half', () => {
  it('keeps zero', () => {
    assert.strictEqual(half(0), 0);
  });

  it('halves', () => {
    assert.strictEqual(half(8), 4);
  });
});
