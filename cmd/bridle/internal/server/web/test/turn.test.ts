import assert from "node:assert/strict";
import { test } from "node:test";
import type { RunEvent } from "../src/client/client";
import { applyEvent, createTurn } from "../src/state/turn";

const createDelta = (text: string): RunEvent => ({ type: "text.delta", data: { text } });
const createFailure = (text?: string): RunEvent => ({ type: "model.failed", data: { model: "m", message: "failed", text } });
const retrying: RunEvent = { type: "model.retrying", data: { model: "m", code: "model_rate_limited", at: "" } };
const reasoning: RunEvent = { type: "reasoning.delta", data: { text: "hmm" } };
const reconnected: RunEvent = { type: "stream.opened", data: null };
const replied: RunEvent = { type: "model.replied", data: { run: "run_1", role: "assistant", text: "whole" } };

const cases: [name: string, events: RunEvent[], expected: string[]][] = [
  ["replaces the deltas", [createDelta("pa"), createFailure("part")], ["incomplete part"]],
  ["is shown when the deltas were missed", [createFailure("part")], ["incomplete part"]],
  ["is absent if the event has no text", [createDelta("invalid output"), createFailure()], []],
  ["survives a retry and a reconnection", [createFailure("part"), retrying, reconnected], ["incomplete part"]],
  ["survives an attempt without text", [createFailure("part"), reasoning, createFailure()], ["incomplete part"]],
  ["is replaced by the next attempt's delta", [createFailure("part"), retrying, createDelta("new")], ["new"]],
  ["is replaced by the next incomplete text", [createFailure("part"), createFailure("second")], ["incomplete second"]],
  ["is replaced by a reply", [replied, createFailure("part"), replied], ["whole", "whole"]],
];

for (const [name, events, expected] of cases) {
  test(`incomplete text ${name}`, () => {
    const { messages } = events.reduce(applyEvent, createTurn("run_1", []));
    assert.deepEqual(
      messages.map(({ text, incomplete }) => (incomplete ? `incomplete ${text}` : text)),
      expected,
    );
  });
}
