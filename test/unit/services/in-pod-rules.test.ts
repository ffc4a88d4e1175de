import { afterEach, expect, test } from "bun:test";
import { InPodRules } from "../../../core/services/linux/in-pod-rules";
import { FakeClock } from "../../support/fake-clock";

const { PATH } = process.env;
afterEach(() => {
  process.env.PATH = PATH;
});

test("a missing nsenter is named, with the Service that needs it and the way out", async () => {
  process.env.PATH = "/nowhere";
  const rules = new InPodRules("PODW-", new FakeClock(), () => true);
  await rules.apply([]);
  const purpose = { kind: "own name", name: { address: "10.0.0.2", ports: [] } };
  await expect(rules.apply([{ pod: { sandbox: { id: "db" } }, purpose }])).rejects.toThrow(
    /^nsenter is not installed.*\(10\.0\.0\.2\).*Install util-linux/,
  );
});
