#!/usr/bin/env python3
"""Prints the query ring for a number of workers: `ring.py 3 > mnesia.scr`."""

import argparse

MANAGER = """\
// A query over a distributed database, as in Erlang's Mnesia. `ring.py {count}` writes this file.
use refinements, responses;

// It sends `sols` round the ring until it has enough solutions, or a round brings none.
local protocol Query at Manager(role User, role Manager, {neighbours}) {{
  var stored: int = 0;
  rec Serve {{
    choice at User {{
      req(id: int, wanted: int) from User set stored = 0;
      sols(count: int) to W1 where count == 0;
      rec Gather {{
        sols(found: int) from W{count} set stored = stored + found;
        choice at Manager {{
          sols(count: int) to W1 where count == 0 && found > 0 && stored < wanted;
          continue Gather;
        }} or {{
          response(to: int, solutions: int) to User
            where to == id && solutions == stored && (found <= 0 || stored >= wanted);
          continue Serve;
        }}
      }}
    }} or {{}}
  }}
}}
"""

WORKER = """
local protocol Query at {name}({roles}) {{
  rec Work {{
    choice at {before} {{
      sols(given: int) from {before};
      sols(count: int) to {after} where count >= 0 && count <= {packet};
      continue Work;
    }} or {{}}
  }}
}}
"""

PROPERTIES = """
// Each worker passes a packet on. These are proved from one machine each.
{passes}

// So a packet comes round. This is proved from those alone.
response Ring in Query: sols to W1 ~> sols to Manager where count <= {packet}
  by {names};

// The manager relies on the ring, and each further round leaves it fewer solutions to find.
response Answered in Query at Manager: req ~> response where to == req.id
  by Ring variant wanted - stored;
"""

PACKET = 2


def declared(*names: str) -> str:
    return ", ".join(f"role {name}" for name in dict.fromkeys(names))


def ring(count: int) -> str:
    names = ["Manager", *(f"W{number}" for number in range(1, count + 1)), "Manager"]
    hops = list(zip(names, names[1:], names[2:], strict=False))
    workers = (
        WORKER.format(
            name=name,
            before=before,
            after=after,
            roles=declared(before, name, after),
            packet=PACKET,
        )
        for before, name, after in hops
    )
    passes = (
        f"response Pass{name} in Query at {name}: "
        f"sols from {before} ~> sols to {after} where count <= {PACKET};"
        for before, name, after in hops
    )
    properties = PROPERTIES.format(
        passes="\n".join(passes),
        names=", ".join(f"Pass{name}" for _, name, _ in hops),
        packet=PACKET,
    )
    manager = MANAGER.format(count=count, neighbours=declared("W1", f"W{count}"))
    return manager + "".join(workers) + properties


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", type=int)
    wanted = parser.parse_args().workers
    if wanted < 1:
        parser.error("a ring needs a worker")
    print(ring(wanted), end="")
