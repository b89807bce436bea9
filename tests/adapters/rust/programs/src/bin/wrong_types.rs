//! Each marked line must fail with that error, and no other line may.

use travel_customer::*;

async fn out_of_order(state: SendSearch) {
    let _ = state.send_select("X1").await; // E0599
}

async fn wrong_payload(state: SendSearch) {
    let _ = state.send_search(1, "SFO").await; // E0277
}

fn stops_early(state: AwaitResults) -> End {
    state // E0308
}

fn forges_the_end() -> End {
    End {} // E0639
}

fn main() {}
