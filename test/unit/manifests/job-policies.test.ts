import { expect, test } from "bun:test";
import { errorsOf, workload } from "./support";

const failure = (rule: string) => `podFailurePolicy: {rules: [${rule}]}`;
const exits = (fields: string) => failure(`{action: FailJob, onExitCodes: {operator: In, ${fields}}}`);
const success = (rule: string) => `completionMode: Indexed\n  completions: 4\n  successPolicy: {rules: [${rule}]}`;
const DISRUPTED = "onPodConditions: [{type: DisruptionTarget}]";

test.each([
  [failure(`{action: Ignore, ${DISRUPTED}}`), undefined],
  [failure("{action: Ignore}"), "needs one of onExitCodes, onPodConditions"],
  [failure(`{action: FailIndex, ${DISRUPTED}}`), "needs backoffLimitPerIndex"],
  [failure("{action: Count, onPodConditions: [{type: Ready, status: maybe}]}"), 'must be "True"'],
  [exits("values: [0]"), "cannot have 0"],
  [exits("values: [1], containerName: other"), "is no container of the template"],
  [success("{succeededIndexes: '0,2-3', succeededCount: 3}"), undefined],
  [success("{succeededIndexes: '0,2-3', succeededCount: 4}"), "succeededCount: cannot be 4"],
  [success("{succeededIndexes: '2,1'}"), "ascending"],
  [success("{succeededIndexes: '4'}"), "below 4"],
  [success("{}"), "needs succeededIndexes or succeededCount"],
  ["successPolicy: {rules: [{succeededCount: 1}]}", "needs completionMode: Indexed"],
])("%p gives the error %p", (spec, error) => {
  expect(errorsOf(workload("Job", spec))).toEqual(error ? [expect.stringContaining(error)] : []);
});

test("podFailurePolicy needs restartPolicy: Never", () => {
  const source = workload("Job", exits("values: [1]"), "restartPolicy: OnFailure");
  expect(errorsOf(source)).toEqual([expect.stringContaining("needs restartPolicy: Never")]);
});
