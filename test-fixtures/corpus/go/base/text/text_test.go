package text

import "testing"

func TestGreeting(t *testing.T) {
	if Greeting != "hi" {
		t.Fail()
	}
}
