// usage: dotnet Shop.dll [attach]
//
// The main thread calls Serve(), which spends 300 ms in each of three ways:
//
//   Serve > Price > Hash      a loop in code that the JIT compiles, first quickly and then again with optimizations
//   Serve > Rank > ... > Compare > Hash
//                             the same loop, called back from the library's sort, which is precompiled (ReadyToRun)
//   Serve > Rest              no CPU time, but three sleeps of 100 ms
//
// With "attach", it prints "ready" after one round, and then goes on until it is killed.
using System;
using System.Collections;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Shop
{
	const int ClockThreadCpuTime = 3;
	static long total;

	struct Timespec
	{
		public long Seconds, Nanoseconds;
	}

	[DllImport("libc")]
	static extern int clock_gettime(int clock, out Timespec time);

	static long CpuMilliseconds()
	{
		clock_gettime(ClockThreadCpuTime, out Timespec time);
		return time.Seconds * 1000 + time.Nanoseconds / 1000000;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static long Hash(long value)
	{
		for (int i = 0; i < 100000; i++)
			value = value * 3 + i;
		return value;
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Price()
	{
		for (long end = CpuMilliseconds() + 300; CpuMilliseconds() < end;)
		{
			// So many iterations make .NET replace the method while it runs (on-stack replacement).
			for (int i = 0; i < 500; i++)
				total++;
			total += Hash(total);
		}
	}

	class Order : IComparer
	{
		[MethodImpl(MethodImplOptions.NoInlining)]
		public int Compare(object left, object right)
		{
			total += Hash(total);
			return (int)left - (int)right;
		}
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Rank()
	{
		for (long end = CpuMilliseconds() + 300; CpuMilliseconds() < end;)
			Array.Sort(new object[] { 5, 3, 8, 1, 9, 2, 7, 4, 6, 0 }, new Order());
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Rest()
	{
		for (int i = 0; i < 3; i++)
			Thread.Sleep(100);
	}

	[MethodImpl(MethodImplOptions.NoInlining)]
	static void Serve()
	{
		Price();
		Rank();
		Rest();
		// This keeps the last call from becoming a jump.
		total++;
	}

	static void Main(string[] arguments)
	{
		Serve();
		if (arguments.Length == 0)
			return;
		Console.WriteLine("ready");
		for (int round = 1;; round++)
		{
			// This has Main() replaced too, by code that has no return to unwind by.
			for (int i = 0; i < 100000; i++)
				total++;
			Serve();
			Console.WriteLine("round " + round + " done");
		}
	}
}
