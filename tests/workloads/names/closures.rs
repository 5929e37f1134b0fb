// Two closures in one function, neither of which is inlined. It is only compiled, for tests of their names.
use std::hint::black_box;

fn main() {
    let closures: [&dyn Fn(u64) -> u64; 2] = [&|x| x * 3, &|x| x / 7];
    for closure in black_box(closures) {
        black_box(closure(black_box(5)));
    }
}
