// Runs hotLoop() for 250 ms of CPU time, which is long enough for V8 to compile it. Under `node --perf-basic-prof`, a
// test can expect that name in the stacks.
/** @param {number} iterations */
function hotLoop(iterations) {
	let value = 1;
	for (let i = 0; i < iterations; i++) value = (value * 3 + i) | 0;
	return value;
}

for (const before = process.cpuUsage(); process.cpuUsage(before).user < 250000; ) process.exitCode = hotLoop(1e6) & 0;
