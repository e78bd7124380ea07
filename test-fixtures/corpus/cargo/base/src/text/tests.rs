#[test]
fn shouts() {
    assert_eq!(super::shout("a"), "A");
}
