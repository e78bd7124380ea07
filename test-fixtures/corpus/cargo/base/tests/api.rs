#[test]
fn adds_negatives() {
    assert_eq!(calc::plus(-1, -2), -3);
}
