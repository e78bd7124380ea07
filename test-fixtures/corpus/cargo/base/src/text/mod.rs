pub fn shout(text: &str) -> String {
    text.to_uppercase()
}

#[cfg(test)]
mod tests;
