// For tests of Rust symbols. It needs no arguments, and spins in the generic function shop::weigh(), into which the
// method Till::count() is inlined.
mod shop {
    pub struct Till;

    impl Till {
        #[inline(always)]
        pub fn count(&self, iterations: u64) -> u64 {
            let mut value = 1u64;
            for _ in 0..iterations {
                unsafe { std::arch::asm!("/* {0} */", inout(reg) value) };
                value = value.wrapping_mul(3);
            }
            value
        }
    }

    #[inline(never)]
    pub fn weigh<T: Into<u64>>(iterations: T) -> u64 {
        Till.count(iterations.into())
    }
}

fn main() {
    println!("{}", shop::weigh(std::env::args().count() as u32 * 100_000_000));
}
