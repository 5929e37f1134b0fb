// Allocates until V8 has collected garbage many times, with pauses that give a recorder time to look at the process.
// With the argument "wait", it prints "ready" and starts at SIGUSR2. It needs --expose-gc.
/** @type {object[]} */
let kept = [];

/** @param {number} roundsLeft */
function allocate(roundsLeft) {
	for (let i = 0; i < 100000; i++) {
		kept.push({ i });
		if (kept.length > 1000) kept = [];
	}
	globalThis.gc?.();
	if (roundsLeft) setTimeout(allocate, 100, roundsLeft - 1);
	else process.exit();
}

if (process.argv[2] === "wait") {
	setInterval(() => {}, 1000);
	process.once("SIGUSR2", () => allocate(5));
	console.log("ready");
} else {
	allocate(5);
}
