import { expect, test } from "bun:test";
import { selectsClusterTests } from "../../../scripts/lab/cluster-programs";

test("Kubernetes is fetched only for a run that includes a cluster test", () => {
  const selects = (line: string) => selectsClusterTests(line.split(" ").filter(Boolean));
  expect(
    ["", "-t logs", "kubectl", "test/unit ./test/cluster/", "--bail test"].filter((line) => !selects(line)),
  ).toEqual([]);
  expect(["test/unit", "test/e2e -t client"].filter(selects)).toEqual([]);
});
