//! Shows how to mark spans in Rust, by calling libspperf.
//!
//!     rustc -O -g -L build examples/spans.rs
//!     sudo spperf record -- ./spans

use std::marker::PhantomData;
use std::os::raw::c_int;

#[link(name = "spperf", kind = "static")]
extern "C" {
    fn spperf_active() -> c_int;
    fn spperf_begin_named(text: *const u8, length: usize);
    fn spperf_end();
}

/// A span that ends when it is dropped. A span must end on the thread that began it, so this type is not `Send`.
struct Span(PhantomData<*const ()>);

/// Begins a span. Returns `None` if the program is not being recorded.
fn span(name: &str) -> Option<Span> {
    // SAFETY: the library copies the name's bytes before it returns.
    unsafe {
        if spperf_active() == 0 {
            return None;
        }
        spperf_begin_named(name.as_ptr(), name.len());
    }
    Some(Span(PhantomData))
}

impl Drop for Span {
    fn drop(&mut self) {
        // SAFETY: spperf_end() has no preconditions.
        unsafe { spperf_end() }
    }
}

fn sort(count: u64) -> u64 {
    let _span = span("sort");
    let mut numbers: Vec<u64> = (0..count).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    numbers.sort_unstable();
    numbers[numbers.len() / 2]
}

fn main() {
    for number in 1..=3 {
        let _span = span("job");
        println!("median {}", sort(100_000 * number));
    }
}
