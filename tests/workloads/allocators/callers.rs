// For tests of --alloc. Each function named by_* allocates 5,000 bytes, and keeps them. With `--cfg counting`, the
// program has a global allocator of its own, which passes each request on to the system's.
use std::alloc::{alloc, alloc_zeroed, Layout};

static mut SEEN: *mut u8 = std::ptr::null_mut();

#[cfg(counting)]
mod counting {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::sync::atomic::{AtomicUsize, Ordering};

    struct Counting(AtomicUsize);

    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let block = System.alloc(layout);
            self.0.fetch_add(1, Ordering::Relaxed);
            block
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            System.dealloc(block, layout)
        }
    }

    #[global_allocator]
    static ALLOCATOR: Counting = Counting(AtomicUsize::new(0));
}

macro_rules! define {
    ($name:ident, $allocate:ident, $alignment:expr) => {
        #[inline(never)]
        unsafe fn $name() {
            let block = $allocate(Layout::from_size_align_unchecked(5000, $alignment));
            std::ptr::write_volatile(std::ptr::addr_of_mut!(SEEN), block);
        }
    };
}

define!(by_alloc, alloc, 8);
define!(by_zeroed, alloc_zeroed, 8);
define!(by_aligned, alloc, 256);

fn main() {
    unsafe {
        by_alloc();
        by_zeroed();
        by_aligned();
    }
}
