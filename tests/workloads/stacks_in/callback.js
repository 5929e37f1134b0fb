// Spins on a stack that goes from JavaScript to native code and back: outer() calls JSON.parse(), which calls inner().
// It stops when the process has used 400 ms of user CPU time.
function inner(key, value) {
	let total = 0;
	for (let i = 0; i < 1e6; i++) total += i % 7;
	return total && value;
}

function outer() {
	while (process.cpuUsage().user < 400000) JSON.parse("[1, 2, 3]", inner);
}

outer();
