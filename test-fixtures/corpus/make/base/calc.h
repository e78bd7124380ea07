int plus(int a, int b);
int half(int a);
