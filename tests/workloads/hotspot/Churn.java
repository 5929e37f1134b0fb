// Loads, compiles, deoptimizes and unloads classes for as many milliseconds as its argument says. All of them have the
// same shape, so each is likely to get the addresses of an earlier one. The class GuestN is only ever called from the
// method laneN, which makes any wrong name visible in a stack.
package com.example;

import java.io.InputStream;
import java.nio.charset.StandardCharsets;

public class Churn {
	static volatile long sink;

	public static class GuestX implements Runnable {
		static long total;

		static long spin(int count) {
			long sum = 0;
			for (int i = 0; i < count; i++)
				sum += sum % 5 + i;
			return sum;
		}

		// The last rounds take a branch that compiled code has never seen, which deoptimizes it.
		public void run() {
			for (int round = 0; round < 3000; round++)
				total += round < 2500 ? spin(100) : spin(200) + 1;
		}
	}

	static class Loader extends ClassLoader {
		Runnable define(String template, int lane) throws Exception {
			byte[] bytes = template.replace("GuestX", "Guest" + lane).getBytes(StandardCharsets.ISO_8859_1);
			return (Runnable)defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
		}
	}

	static void lane0(Runnable guest) {
		guest.run();
	}

	static void lane1(Runnable guest) {
		guest.run();
	}

	static void lane2(Runnable guest) {
		guest.run();
	}

	static void visit(String template, int lane) throws Exception {
		Runnable guest = new Loader().define(template, lane);
		if (lane == 0)
			lane0(guest);
		else if (lane == 1)
			lane1(guest);
		else
			lane2(guest);
	}

	public static void main(String[] arguments) throws Exception {
		String template;
		try (InputStream input = Churn.class.getResourceAsStream("Churn$GuestX.class")) {
			template = new String(input.readAllBytes(), StandardCharsets.ISO_8859_1);
		}
		long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000;
		for (int generation = 0; generation < 20 || System.nanoTime() < end; generation++) {
			visit(template, generation % 3);
			System.gc();
		}
		// One guest stays long enough to be named.
		Runnable last = new Loader().define(template, 0);
		for (int i = 0; i < 150; i++)
			lane0(last);
	}
}
