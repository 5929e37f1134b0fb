import java.io.File;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Usage: Catalog MARKER_LIBRARY SCENARIO DIRECTORY STALL_MS GAP_MS STALL_COUNT
 *
 * Four threads handle requests, which wait for a monitor or a ReentrantLock that the thread "indexer" holds. The
 * arguments and the output are those of `planted`, but the program exits at the end, which writes its perf map.
 */
public class Catalog {
	static final Object monitor = new Object();
	static final ReentrantLock lock = new ReentrantLock();
	static boolean usesMonitor;
	static volatile boolean finished;
	static volatile long checksum;

	static native void beginRequest();

	static native void endRequest();

	static void sortIndex(long durationNs) {
		long value = 1;
		for (long end = System.nanoTime() + durationNs; System.nanoTime() < end;)
			for (int i = 0; i < 2000; i++)
				value = value * 3 + i;
		checksum = value;
	}

	static void runLocked(Runnable work) {
		if (usesMonitor) {
			synchronized (monitor) {
				work.run();
			}
			return;
		}
		lock.lock();
		try {
			work.run();
		} finally {
			lock.unlock();
		}
	}

	static void handleRequests() {
		while (!finished) {
			beginRequest();
			runLocked(() -> checksum++);
			endRequest();
			LockSupport.parkNanos(1_000_000);
		}
	}

	static void runIndexer(long stallNs, long gapNs, int stallCount) {
		for (int i = 0; i < stallCount; i++) {
			LockSupport.parkNanos(gapNs);
			runLocked(() -> sortIndex(stallNs));
		}
		LockSupport.parkNanos(gapNs);
		finished = true;
		System.out.println("done");
	}

	public static void main(String[] arguments) throws InterruptedException {
		System.load(arguments[0]);
		usesMonitor = arguments[1].equals("jvm_monitor");
		long stallNs = Long.parseLong(arguments[3]) * 1_000_000, gapNs = Long.parseLong(arguments[4]) * 1_000_000;
		int stallCount = Integer.parseInt(arguments[5]);

		// Only a method that has been compiled has a name in the perf map.
		for (int i = 0; i < 2000; i++)
			sortIndex(10_000);
		System.out.println("ready");
		while (!new File(arguments[2], "go").exists())
			Thread.sleep(5);
		for (int i = 0; i < 4; i++)
			new Thread(Catalog::handleRequests, "handler").start();
		new Thread(() -> runIndexer(stallNs, gapNs, stallCount), "indexer").start();
	}
}
