function plus(a, b) {
  return a + b;
}

function half(a) {
  return a / 2;
}

module.exports = { plus, half };
