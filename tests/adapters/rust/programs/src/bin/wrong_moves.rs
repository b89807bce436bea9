//! Each marked line must fail with that error, and no other line may.

use travel_customer::*;

async fn books_twice(state: SendBook) {
    let _ = state.send_book("t", "4242").await;
    let _ = state.send_book("t", "4242").await; // E0382
}

fn forgets_a_branch(heard: choice::AwaitOkOrError) -> End {
    match heard { // E0004
        choice::AwaitOkOrError::OkMessage(_, end) => end,
    }
}

fn main() {}
