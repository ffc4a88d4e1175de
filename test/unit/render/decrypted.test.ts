import { expect, test } from "bun:test";
import { protectDecrypted } from "../../../core/render/decrypted";
import { documentsIn, plainValue } from "../../../core/render/documents";
import { idle, manifestText, pod } from "../../support/pods";

function protect(container, value = "correct-horse") {
  const [document] = documentsIn(Buffer.from(manifestText(pod("web", { containers: [idle("main", container)] }))));
  const [made] = protectDecrypted(document, new Set([value, "5432"])).map(plainValue);
  return { made, container: plainValue(document).spec.containers[0] };
}

test("a decrypted value moves from variables and arguments into a Secret, and references stay", () => {
  const env = [
    { name: "A", value: "correct-horse" },
    { name: "B", value: "$(A):correct-horse" },
    { name: "C", value: "db:5432" },
  ];
  const { made, container } = protect({ env, args: ["--password=correct-horse$$"] });
  expect(JSON.stringify(container)).not.toContain("correct-horse");
  const values = new Map();
  const expand = (text) => text.replace(/\$\((\w+)\)/g, (_, name) => values.get(name));
  for (const { name, value, valueFrom } of container.env) {
    if (valueFrom) expect(valueFrom.secretKeyRef.name).toBe(made.metadata.name);
    values.set(name, valueFrom ? made.stringData[valueFrom.secretKeyRef.key] : expand(value));
  }
  expect([..."ABC"].map((name) => values.get(name))).toEqual([
    "correct-horse",
    "correct-horse:correct-horse",
    "db:5432",
  ]);
  expect(container.args.map(expand)).toEqual(["--password=correct-horse$"]);
});

test("a new value gives the Secret a new name, and a pod with none gets no Secret", () => {
  const nameFor = (value) => protect({ env: [{ name: "A", value }] }, value).made.metadata.name;
  expect(nameFor("correct-horse")).not.toBe(nameFor("battery-staple"));
  expect(protect({}).made).toBeUndefined();
});
