// Runs hotLoop() for long enough that the JVM compiles it. If the JVM writes a perf map, a test can expect that name in
// the stacks.
public class Jit {
	static long hotLoop(long value, int iterations) {
		for (int i = 0; i < iterations; i++)
			value = value * value + i;
		return value;
	}

	public static void main(String[] arguments) {
		long value = 1;
		for (int round = 0; round < 2000; round++)
			value = hotLoop(value, 100000);
		System.out.println(value);
	}
}
