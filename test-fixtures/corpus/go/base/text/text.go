package text

const Greeting = "hi"
