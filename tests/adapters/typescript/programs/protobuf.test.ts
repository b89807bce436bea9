import assert from "node:assert/strict";
import { test } from "node:test";

import protobuf from "protobufjs";

import { readProtobuf } from "../runtime/interceptor/protobuf.js";
import type { ProtoField, ProtoKind, Scalar, Shape } from "../runtime/ir.js";
import { Duration, Timestamp } from "../runtime/values/time.js";
import { Dict, Uint } from "../runtime/values/value.js";

/** Encodes `value` as field 2 of a message, after another field, and reads it back. */
function read(declared: string, value: unknown, field: Omit<ProtoField, "number">, shape: Shape) {
  const { root } = protobuf.parse(`syntax = "proto3";
    message Time { int64 seconds = 1; int32 nanos = 2; }
    message Wrapper { sint32 value = 1; }
    message Whole { string other = 1; ${declared} it = 2; }`);
  const type = root.lookupType("Whole");
  const bytes = type.encode(type.fromObject({ other: "x", it: value })).finish();
  return readProtobuf(bytes, { path: [{ number: 2, ...field }], shape });
}

test("every kind of number is read exactly, alone and packed", () => {
  const cases: [string, Scalar, unknown, unknown][] = [
    ["int32", "int", -5, -5n],
    ["int64", "int", "-9223372036854775808", -(2n ** 63n)],
    ["sint32", "int", -(2 ** 31), -(2n ** 31n)],
    ["sint64", "int", "9007199254740993", 2n ** 53n + 1n],
    ["sfixed32", "int", -2, -2n],
    ["sfixed64", "int", "-3", -3n],
    ["uint32", "int", 2 ** 32 - 1, 2n ** 32n - 1n],
    ["uint64", "uint", "18446744073709551615", new Uint(2n ** 64n - 1n)],
    ["fixed32", "uint", 7, new Uint(7n)],
    ["fixed64", "uint", "4294967296", new Uint(2n ** 32n)],
    ["float", "double", -0.5, -0.5],
    ["double", "double", 1e300, 1e300],
    ["bool", "bool", true, true],
  ];
  for (const [kind, scalar, sent, expected] of cases) {
    assert.deepEqual(read(kind, sent, { kind }, { scalar }), expected, kind);
    assert.deepEqual(
      read(`repeated ${kind}`, [sent, sent], { kind, repeated: true }, { list: { scalar } }),
      [expected, expected],
      kind,
    );
  }
  assert.throws(() => read("int64", "-1", { kind: "int64" }, { scalar: "uint" }), /does not fit `uint`/);
});

test("enums, maps and well-known types become the protocol's values", () => {
  const colour: ProtoKind = {
    enum: {
      values: [
        [0, "NONE"],
        [1, "RED"],
      ],
      closed: false,
    },
  };
  assert.deepEqual(
    [undefined, 1, 9].map((n) => read("int32", n, { kind: colour }, { scalar: "string" })),
    ["NONE", "RED", "9"],
  );
  const entry: ProtoKind = {
    entry: [
      { number: 1, kind: "string" },
      { number: 2, kind: "int32" },
    ],
  };
  const map = read(
    "map<string, int32>",
    { b: 2, a: 0 },
    { kind: entry, repeated: true },
    { map: ["string", { scalar: "int" }] },
  );
  assert.deepEqual((map as Dict).entries(), [
    ["a", 0n],
    ["b", 2n],
  ]);
  assert.deepEqual(
    read("Time", { seconds: -1, nanos: -5 }, { kind: "duration" }, { scalar: "duration" }),
    new Duration(-1_000_000_005n),
  );
  assert.deepEqual(read("Time", { nanos: 5 }, { kind: "timestamp" }, { scalar: "timestamp" }), new Timestamp(5n));
  assert.equal(read("Wrapper", { value: -4 }, { kind: { wrapper: "sint32" } }, { scalar: "int" }), -4n);
  assert.deepEqual(
    [undefined, {}].map((it) => read("Time", it, { kind: "message", tracks_presence: true }, "presence")),
    [false, true],
  );
});
