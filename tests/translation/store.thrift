// The service that the tests call with Apache Thrift's own library. To remake the stubs, run here:
//   thrift -r --gen py:dynamic -out stubs store.thrift
namespace py store

include "common.thrift"

struct Item {
  1: common.Id id,
  2: string name,
  3: double price,
  4: bool fresh,
  5: common.Colour colour,
  6: binary blob,
  7: list<common.Part> parts,
  8: map<string, i64> counts,
  40: list<bool> flags,
  41: optional i32 shelf = common.SHELF,
}

union Payment {
  1: string card
  2: i16 points
}

exception Broken {}

service Base {
  string ping()
}

service Store extends Base {
  Item put(1: string key, 2: Item item) throws (1: common.Full full, 2: Broken broken),
  void pay(1: string key, 2: Payment payment),
  oneway void note(1: string key, 2: string text),
}
