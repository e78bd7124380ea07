package calc

func Plus(a, b int) int {
	return a + b
}

func Half(a int) int {
	return a / 2
}
