// Runs the same chain of calls in each of V8's tiers, and then in a few other kinds of code, each for a fixed CPU time.
// It needs --allow-natives-syntax and --expose-gc. The test finds the lines that are marked "line:NAME".
"use strict";
const { Worker, isMainThread, parentPort } = require("node:worker_threads");
const { pbkdf2Sync } = require("node:crypto");

const PHASE_US = 100000;
const native = (name) => new Function("f", `%${name}(f)`);
const neverOptimize = native("NeverOptimizeFunction");

function repeat(action) {
	// A new closure that moves at once is unknown in its first samples. Two scavenges move it for good.
	for (let i = 0; i < 2; i++) globalThis.gc({ type: "minor" });
	for (const before = process.cpuUsage(); ; action()) {
		const used = process.cpuUsage(before);
		if (used.user + used.system > PHASE_US) return;
	}
}

function spin(count) {
	let value = 1;
	for (let i = 0; i < count; i++) value = (value * 3 + i) | 0;
	return value;
}

// Taking a stack trace makes V8 collect the source positions of all functions on the stack.
function work(count) {
	return count ? spin(count) : new Error().stack.length;
}

function interpreted(count) {
	const doubled = count * 2;
	return work(doubled) + 1; // line:interpreted
}

function baseline(count) {
	const doubled = count * 200000;
	return work(doubled / 100000) + 2; // line:baseline
}

function inlinedInMaglev(count) {
	return work(count) + 3; // line:inlinedInMaglev
}

function maglev(count) {
	const doubled = count * 2;
	return inlinedInMaglev(doubled) + 4; // line:maglev
}

function inlinedInTurbofan(count) {
	return work(count) + 5; // line:inlinedInTurbofan
}

function turbofan(count) {
	const doubled = count * 2;
	return inlinedInTurbofan(doubled) + 6; // line:turbofan
}

function runTier(outer, inner, compile) {
	if (inner) for (const each of [outer, inner]) native("PrepareFunctionForOptimization")(each);
	for (let i = 0; i < 8; i++) outer(i % 2);
	if (compile) native(compile)(outer);
	repeat(() => outer(100000));
}

const names = {};
names.inferred = function () {
	return größe𝒳();
};

function größe𝒳() {
	return [1].map(
		() => // line:outerArrow
			JSON.parse(
				"1",
				() => work(200000), // line:innerArrow
			),
	);
}

function matchText() {
	return /^(a+)+b/.test("a".repeat(18));
}

// A module that exports a function which counts down from its argument.
const countDown = new WebAssembly.Instance(
	new WebAssembly.Module(
		Buffer.from(
			"0061736d0100000001050160017f0003020100070501016600000a10010e000340200041016b22000d000b0b",
			"hex",
		),
	),
).exports.f;

function callWebAssembly() {
	countDown(2000000);
}

function collect() {
	globalThis.gc();
}

function hash() {
	pbkdf2Sync("a", "b", 5000, 32, "sha256");
}

function sleep() {
	Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
}

function inWorker() {
	work(200000);
}

function main() {
	for (const each of [interpreted, names.inferred, größe𝒳, matchText, callWebAssembly, hash]) neverOptimize(each);
	runTier(interpreted);
	runTier(baseline, null, "CompileBaseline");
	if (parseInt(process.versions.node) >= 24) runTier(maglev, inlinedInMaglev, "OptimizeMaglevOnNextCall");
	runTier(turbofan, inlinedInTurbofan, "OptimizeFunctionOnNextCall");
	for (const each of [names.inferred, matchText, callWebAssembly, collect, hash]) repeat(each);
	sleep();
	new Worker(__filename).on("message", () => console.log("done"));
}

neverOptimize(work);
neverOptimize(repeat);
if (isMainThread) {
	console.log("ready");
	process.stdin.once("data", main);
} else {
	repeat(inWorker);
	sleep();
	// The worker stays, since its heap would go with it before its last stacks have been named.
	parentPort.on("message", () => {}).postMessage("done");
}
