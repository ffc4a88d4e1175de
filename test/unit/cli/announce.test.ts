import { expect, spyOn, test } from "bun:test";
import { outputs } from "../../../cli/output";
import { announce } from "../../../cli/sync/announce";

const named = { mode: "delete", files: [{ origin: "web.yaml", declarations: [] }] };
const ofApp = { mode: "delete", files: [], app: "shop" };
const absent = [{ kind: "Deployment", namespace: "default", name: "web", action: "absent" }];

test.each([
  [named, absent, false, "deployment/web not found"],
  [named, absent, true, "deployment/web is gone"],
  [ofApp, [], false, "the app shop has no objects"],
  [ofApp, [], true, "may have deleted more of shop"],
])("a deletion that finds nothing does not deny what its first sending did: %#", (request, changes, isResent, text) => {
  using written = spyOn(outputs, "write").mockImplementation(() => {});
  announce({}, request, { changes, notes: [] }, isResent);
  expect(written.mock.calls.map(([, line]) => line)).toEqual([expect.stringContaining(text)]);
});
