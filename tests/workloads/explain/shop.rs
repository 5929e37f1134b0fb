// A server in which 2 of 40 calls of handle() wait for 150 ms in look_up(), for a message that never comes.
use std::sync::mpsc::{channel, Receiver};
use std::time::Duration;

#[inline(never)]
fn look_up(replies: &Receiver<u32>) -> u32 {
    replies.recv_timeout(Duration::from_millis(150)).unwrap_or(1)
}

#[no_mangle]
#[inline(never)]
pub fn handle(request: u32, replies: &Receiver<u32>) -> u32 {
    std::thread::sleep(Duration::from_micros(200));
    (request..request + 1).filter(|number| number % 20 == 10).map(|_| look_up(replies)).sum::<u32>() + 1
}

fn main() {
    let (_sender, replies) = channel();
    println!("{}", (0..40).map(|request| handle(request, &replies)).sum::<u32>());
}
