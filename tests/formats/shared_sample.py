"""Writes what replicas keep in Valkey, in today's format.

When that format's version goes up, add a sample and leave the older ones as they are:

    PYTHONPATH=tests python tests/formats/shared_sample.py tests/formats/shared/2.hex
"""

import sys
import tempfile
from pathlib import Path

from formats import sample
from harness.proxy import Proxy
from harness.servers import Valkey
from harness.sessc import binary
from payments.peers import JsonServer

TILL = Path(__file__).with_name("till.scr")

# As the commands that write it, in hexadecimal. DUMP would tie it to one version of the server.
_SAVE = """
local commands = {}
local function keep(...)
  local words = {}
  for _, word in ipairs({...}) do
    table.insert(words, (word:gsub('.', function(c) return ('%02x'):format(c:byte()) end)))
  end
  table.insert(commands, table.concat(words, ' '))
end
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  if #redis.call('KEYS', key:match('^.*}') .. ':session:*') == 0 then
    -- Each partition has the IR, so those with no session are left out.
  elseif kind == 'string' then
    keep('SET', key, redis.call('GET', key))
  elseif kind == 'hash' then
    keep('HSET', key, unpack(redis.call('HGETALL', key)))
  else
    local all = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
    for index = 1, #all, 2 do keep('ZADD', key, all[index + 1], all[index]) end
  end
end
return commands
"""
_LOAD = """
for _, command in ipairs(ARGV) do
  local words = {}
  for word in command:gmatch('%x+') do
    table.insert(words, (word:gsub('..', function(it) return string.char(tonumber(it, 16)) end)))
  end
  redis.call(unpack(words))
end
return 'loaded'
"""


def start(folder: Path, valkey: Valkey, upstream: str, protocol: Path = TILL) -> Proxy:
    (folder / "key").write_text("not a secret, since it is in the tests")
    store = [f"--state=redis://{valkey.address}", "--key-file=key", *sample.KEEP]
    command = [binary("sessc"), "run", protocol, "--role=Client", *store]
    return Proxy(command, {"Server": upstream}, folder)


def write(file: Path) -> None:
    with tempfile.TemporaryDirectory() as name, Valkey(folder := Path(name)) as valkey:
        valkey.wait_until_ready()
        with JsonServer(sample.serve) as server, start(folder, valkey, server.address) as replica:
            for prefix in sample.PREFIXES:
                sample.play(replica, prefix)
            replica.stop()
        file.write_text(
            "".join(f"{it}\n" for it in sorted(valkey.cli("EVAL", _SAVE, 0).split("\n")))
        )


def load(file: Path, valkey: Valkey) -> None:
    assert valkey.cli("EVAL", _LOAD, 0, *file.read_text().splitlines()) == "loaded"


if __name__ == "__main__":
    write(Path(sys.argv[1]))
