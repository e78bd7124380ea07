CFLAGS = -Wall -I.
OBJECTS = calc.o

calc: main.o $(OBJECTS)
	$(CC) -o $@ $^

test_calc: tests/test_calc.c calc.c
	$(CC) $(CFLAGS) -o $@ tests/test_calc.c calc.c

test: test_calc calc
	./test_calc
	sh smoke.sh

.PHONY: test
