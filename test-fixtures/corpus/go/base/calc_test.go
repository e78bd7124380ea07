package calc

import (
	"fmt"
	"testing"
)

func TestPlus(t *testing.T) {
	if got := Plus(1, 2); got != 3 {
		t.Errorf("got %d", got)
	}
}

func TestHalf(t *testing.T) {
	cases := [][2]int{
		{0, 0},
		{8, 4},
	}
	for _, c := range cases {
		if Half(c[0]) != c[1] {
			t.Fatal(c)
		}
	}
}

func ExamplePlus() {
	fmt.Println(Plus(2, 2))
	// Output: 4
}
