// Types that store.thrift includes.
namespace py common

typedef i64 Id

enum Colour { RED = 0, GREEN = 5, BLUE }

const i32 SHELF = 7

struct Part {
  1: i32 n,
  2: string label,
}

exception Full {
  1: string reason
}
