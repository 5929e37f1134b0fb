// Fires the JVM's USDT probes, and takes no arguments. It calls one method often enough to have it compiled, requests
// three garbage collections, and makes one thread wait at least 50 ms for a monitor.
public class Managed {
	static final class Gate {
	}

	static volatile Object sink;

	static int hot(int value) {
		return value * 31 + 7;
	}

	public static void main(String[] arguments) throws InterruptedException {
		for (int i = 0; i < 20000; i++)
			sink = new byte[4096 + hot(i) % 2];
		for (int i = 0; i < 3; i++)
			System.gc();
		Gate gate = new Gate();
		Thread waiter = new Thread(() -> {
			synchronized (gate) {
				sink = null;
			}
		});
		synchronized (gate) {
			waiter.start();
			while (waiter.getState() != Thread.State.BLOCKED)
				Thread.sleep(1);
			Thread.sleep(50);
		}
		waiter.join();
	}
}
