// Spins on a stack that goes from Java to native code and back to Java: main() calls into the virtual machine, which
// runs the initializer of the class Slow, which calls spin(). It takes no arguments.
public class Callback {
	static class Slow {
		static long total = spin();
	}

	static long spin() {
		long total = 0;
		for (int i = 0; i < 200_000_000; i++)
			total += i % 7;
		return total;
	}

	public static void main(String[] arguments) throws ClassNotFoundException {
		Class.forName("Callback$Slow");
	}
}
