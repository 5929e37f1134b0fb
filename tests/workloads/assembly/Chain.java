// Runs for 1.5 s, mostly in inner(), which only middle() calls, which only outer() calls. Without inlining, every stack
// of a compiled inner() has those three in a row.
public class Chain {
	static long inner(long value) {
		for (int i = 0; i < 500; i++)
			value = value * value + i;
		return value;
	}

	static long middle(long value) {
		return inner(value) + 1;
	}

	static long outer(long value) {
		return middle(value) + 1;
	}

	public static void main(String[] arguments) {
		long value = 1;
		for (long end = System.nanoTime() + 1_500_000_000L; System.nanoTime() < end;)
			value = outer(value);
		System.out.println(value);
	}
}
