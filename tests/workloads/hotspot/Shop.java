// Runs one scene after another, each on a stack that its design fixes. It prints "ready" once the thread "auditor" is
// blocked for good, starts the scenes when a file exists at the path in its first argument, prints "done", and then
// sleeps for as many milliseconds as its second argument says. Tests find lines by the comments that end them.
package com.example;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

public class Shop {
	static volatile long sink;

	interface Scene {
		void run() throws Throwable;
	}

	static class Inventory {
		synchronized void count() {
			sink++;
		}
	}

	static class Initialized {
		static {
			repeat(10000, () -> sink += price(1000));
		}
	}

	// Each scene takes some tens of milliseconds of CPU time, however busy the machine is.
	static void repeat(int rounds, Scene scene) {
		try {
			for (int round = 0; round < rounds; round++)
				scene.run();
		} catch (Throwable problem) {
			throw new IllegalStateException(problem);
		}
	}

	// Tests keep this method from being inlined.
	static long price(int count) {
		long total = 0;
		for (int i = 0; i < count; i++)
			total += total % 7 + i;
		return total;
	}

	static long addTax(int count) {
		return price(count) + 1; // calls price
	}

	static long checkout(int count, String[] coupons) {
		return addTax(count) + coupons.length; // calls addTax
	}

	// Tests keep this method from being compiled.
	static void interpreted() {
		for (int i = 0; i < 100_000; i++) sink += checkout(1, NO_COUPONS); // interpreted loop
	}

	static final String[] NO_COUPONS = {};
	static final long[] FROM = new long[2048], TO = new long[2048];

	static void copy() {
		for (int i = 0; i < 10_000; i++)
			System.arraycopy(FROM, 0, TO, 0, FROM.length - i % 2);
	}

	// These methods are so short that most samples fall into their entries, their exits and the stubs in between.
	// Tests keep all of them from being inlined, and hopB() from being compiled.
	static long hopA(int round) {
		return hopB(round, 1, 2, 3, 4, 5, 6, 7) + 1;
	}

	static long hopB(int round, long a, long b, long c, long d, long e, long f, long g) {
		long local = a + g;
		return hopC(round) + local;
	}

	static long hopC(int round) {
		long total = 0;
		for (int i = 0; i < 4; i++)
			total += CARRIERS[(round + i) % CARRIERS.length].hopD();
		return total;
	}

	interface Carrier {
		long hopD();
	}

	static final Carrier[] CARRIERS = { () -> 1, () -> 2, () -> 3 };

	static void relay() {
		for (int round = 0; round < 10_000; round++)
			sink += hopA(round);
	}

	static void compute() throws Exception {
		repeat(200, Shop::relay);
		repeat(8000, () -> sink += checkout(2000, NO_COUPONS));
		repeat(10, Shop::interpreted);
		repeat(20, Shop::copy);
		MethodType type = MethodType.methodType(long.class, int.class);
		MethodHandle handle = MethodHandles.lookup().findStatic(Shop.class, "addTax", type);
		repeat(6000, () -> sink += (long)handle.invokeExact(2000));
		Class.forName("com.example.Shop$Initialized");
	}

	static void pause(long milliseconds) {
		try {
			Thread.sleep(milliseconds);
		} catch (InterruptedException problem) {
			throw new IllegalStateException(problem);
		}
	}

	static void awaitState(Thread thread, Thread.State state) {
		while (thread.getState() != state)
			pause(1);
	}

	static Thread start(String name, Runnable task) {
		Thread thread = new Thread(task, name);
		thread.setDaemon(true);
		thread.start();
		return thread;
	}

	static void lookUpStock(Inventory inventory) {
		synchronized (inventory) {
			sink++;
		}
	}

	// The waiting thread stays alive, so that its name can be read however late its stacks are handled.
	static void rebuildIndex(Runnable waiter, Inventory inventory) throws InterruptedException {
		CountDownLatch served = new CountDownLatch(1);
		synchronized (inventory) {
			Thread thread = start("a customer with a long name \u00e9\u4e16", () -> {
				waiter.run();
				served.countDown();
				pause(Long.MAX_VALUE);
			});
			awaitState(thread, Thread.State.BLOCKED);
			pause(60);
		}
		served.await();
	}

	static void awaitDelivery(Object bell) throws InterruptedException {
		synchronized (bell) {
			bell.wait(30);
		}
		LockSupport.parkNanos(30_000_000);
	}

	static volatile boolean isCollecting;

	static void browse() {
		while (isCollecting)
			sink += price(100);
	}

	static void collect() throws InterruptedException {
		isCollecting = true;
		Thread thread = start("browser", Shop::browse);
		for (int i = 0; i < 3; i++) {
			pause(20);
			System.gc();
		}
		isCollecting = false;
		thread.join();
	}

	static void onVirtualThread() {
		repeat(100, () -> {
			sink += price(100_000);
			Thread.yield();
		});
	}

	static void runVirtualThread() throws Exception {
		if (Runtime.version().feature() < 21)
			return;
		Method starter = Thread.class.getMethod("startVirtualThread", Runnable.class);
		((Thread)starter.invoke(null, (Runnable)Shop::onVirtualThread)).join();
	}

	public static void main(String[] arguments) throws Exception {
		Inventory sealed = new Inventory(), inventory = new Inventory();
		synchronized (sealed) {
			awaitState(start("auditor", () -> lookUpStock(sealed)), Thread.State.BLOCKED);
			System.out.println("ready");
			while (!Files.exists(Paths.get(arguments[0])))
				pause(5);
			compute();
			rebuildIndex(() -> lookUpStock(inventory), inventory);
			rebuildIndex(inventory::count, inventory);
			Thread.currentThread().setName("the main thread after its renaming");
			awaitDelivery(new Object());
			collect();
			runVirtualThread();
			System.out.println("done");
			pause(Long.parseLong(arguments[1]));
		}
	}
}
