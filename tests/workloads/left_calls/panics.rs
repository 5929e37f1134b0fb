// The scenario of jumps.cpp for a panic that Rust catches.
use std::hint::black_box;
use std::time::{Duration, Instant};

#[no_mangle]
#[inline(never)]
fn leave() {
    if black_box(true) {
        std::panic::resume_unwind(Box::new(1));
    }
}

#[no_mangle]
#[inline(never)]
fn afterwards() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(50) {}
}

#[no_mangle]
#[inline(never)]
fn last() {
    black_box(1);
}

fn main() {
    assert!(std::panic::catch_unwind(leave).is_err());
    afterwards();
    last();
}
