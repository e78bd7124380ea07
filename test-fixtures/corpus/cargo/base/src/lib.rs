pub mod text;

/// ```
/// assert_eq!(calc::plus(2, 2), 4);
/// ```
pub fn plus(a: i32, b: i32) -> i32 {
    a + b
}

pub fn half(a: i32) -> i32 {
    a / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(plus(1, 2), 3);
    }

    #[test]
    fn halves() {
        let even = 8;
        assert_eq!(half(even), 4);
    }
}
