// Keeps compiling, running and dropping chains of closures of equal size, so that new ones take the addresses of old
// ones. In chain N, outer_N calls middle_N, which calls inner_N, and only even chains are called by runEven(). So a
// stack with any other combination has a wrong name. It needs --allow-natives-syntax and --expose-gc.
"use strict";
const vm = require("node:vm");

const native = (name) => new Function("f", `%${name}(f)`);
const [prepare, optimize, deoptimize, compileBaseline, neverOptimize] = [
	"PrepareFunctionForOptimization",
	"OptimizeFunctionOnNextCall",
	"DeoptimizeFunction",
	"CompileBaseline",
	"NeverOptimizeFunction",
].map(native);

function compileChain(number) {
	const id = String(number).padStart(6, "0");
	return vm.runInThisContext(`(() => {
		function inner_${id}(count, isCalm) {
			let last = [];
			while (count--) if (!isCalm) last = [count, () => last];
			return last.length;
		}
		function middle_${id}(count, isCalm) { return inner_${id}(count, isCalm) + 1; }
		return function outer_${id}(count, isCalm) { return middle_${id}(count, isCalm) + 1; };
	})`);
}

function runChain(number, makeClosures) {
	const outer = makeClosures();
	prepare(outer);
	outer(10);
	if (number % 3 === 1) compileBaseline(outer);
	if (number % 3 === 2) optimize(outer);
	// Some chains outlive the delay before their frames are read, with no collection to move them, and some do not.
	for (const end = Date.now() + (number % 7 ? 0 : 100); Date.now() < end; ) outer(1000000, true);
	for (let i = 4; i--; ) {
		outer(20000);
		makeClosures()(5000);
		if (i === 2) deoptimize(outer);
	}
}

function runEven(number, makeClosures) {
	runChain(number, makeClosures);
}

function runOdd(number, makeClosures) {
	runChain(number, makeClosures);
}

for (const each of [runEven, runOdd, runChain]) neverOptimize(each);
const before = process.cpuUsage();
for (let number = 0; process.cpuUsage(before).user < Number(process.argv[2]) * 1000; number++) {
	(number % 2 ? runOdd : runEven)(number, compileChain(number));
	globalThis.gc();
}
