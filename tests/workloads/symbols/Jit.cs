// Spends its time in HotLoop(), which Mono compiles before the first call. Under `mono --jitmap`, a test can expect
// that name in the stacks.
public static class Jit {
	static long HotLoop(long value, int iterations) {
		for (int i = 0; i < iterations; i++)
			value = value * value + i;
		return value;
	}

	public static void Main() {
		System.Console.WriteLine(HotLoop(1, 150000000));
	}
}
