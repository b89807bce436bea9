struct Flight {
  1: string number,
  2: i32 price,
}

service Desk {
  list<Flight> search(1: string booking, 2: string origin, 3: string destination),
  string reserve(1: string booking, 2: string number),
  void expire(1: string booking),
}
