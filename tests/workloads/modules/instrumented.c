/*
 * A program without markers, which is built with -finstrument-functions so that each call becomes a span. It takes no
 * arguments, and calls fibonacci() 1,973 times.
 */
static int fibonacci(int n)
{
	return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(void)
{
	return fibonacci(15) != 610;
}
