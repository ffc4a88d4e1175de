import { afterEach, expect, test } from "bun:test";
import { OwnNameRules } from "../../../core/services/linux/own-names";
import { FakeClock } from "../../support/fake-clock";

const { PATH } = process.env;
afterEach(() => {
  process.env.PATH = PATH;
});

test("a missing nsenter is named, with the Service that needs it and the way out", async () => {
  process.env.PATH = "/nowhere";
  const rules = new OwnNameRules("PODW-", new FakeClock(), () => true);
  await rules.apply([]);
  await expect(rules.apply([{ pod: { sandbox: { id: "db" } }, address: "10.0.0.2", ports: [] }])).rejects.toThrow(
    /^nsenter is not installed.*\(10\.0\.0\.2\).*Install util-linux/,
  );
});
