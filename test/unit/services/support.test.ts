import { afterEach, expect, test } from "bun:test";
import { explainingNsenter } from "../../../core/services/support";

const { PATH } = process.env;
afterEach(() => {
  process.env.PATH = PATH;
});

const table = {
  services: [
    { name: "default/db", address: "10.0.0.2" },
    { name: "default/web", address: "10.0.0.3" },
  ],
  ownNames: [{ address: "10.0.0.2" }],
};

test("a missing nsenter is named, with the Service that needs it and the way out", async () => {
  process.env.PATH = "/nowhere";
  const failing = (apply) => explainingNsenter({ apply: async () => apply() }).apply(table);
  await expect(failing(() => Bun.spawn(["nsenter", "--version"], { env: process.env }))).rejects.toThrow(
    /^nsenter is not installed.*\(default\/db\).*Install util-linux/,
  );
  await expect(failing(() => Promise.reject(new Error("iptables-restore failed")))).rejects.toThrow(/^iptables/);
});
