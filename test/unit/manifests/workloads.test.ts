import { expect, test } from "bun:test";
import { errorsOf, notesOf, object, objectsOf, podsOf, workload } from "./support";

const cronJob = (spec: string, job = "") =>
  object(
    "CronJob",
    `spec:
  ${spec}
  jobTemplate: {spec: {${job}template: {spec: {restartPolicy: Never, containers: [{name: main, image: a}]}}}}`,
    "batch/v1",
  );

test.each([
  ["strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}", "cannot be 0 while maxSurge is 0"],
  [
    "strategy: {rollingUpdate: {maxSurge: half}}",
    'maxSurge: must be a whole number of 0 or more, or a share such as "25%"',
  ],
  ["strategy: {rollingUpdate: {maxUnavailable: 101%}}", "must be at most 100%"],
  ["strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}", "does not go with type: Recreate"],
  ["strategy: {type: OnDelete}", "spec.strategy.type"],
  ["progressDeadlineSeconds: 5\n  minReadySeconds: 5", "must be more than minReadySeconds"],
])("a Deployment with %p is an error", (spec, message) => {
  expect(errorsOf(workload("Deployment", spec))).toEqual([expect.stringContaining(message)]);
});

test("how a workload is rolled out is no part of its pods", () => {
  const spec = "strategy: {type: Recreate}\n  minReadySeconds: 3\n  paused: true";
  expect(podsOf(workload("Deployment", spec))).toEqual(podsOf(workload("Deployment")));
  expect(objectsOf(workload("Deployment", spec))[0]).toMatchObject({
    spec: { strategy: { type: "Recreate" }, minReadySeconds: 3, paused: true },
  });
});

test.each(["*/5 * * * *", "0 3 * * mon-FRI", "5/15 * ? * *", "@daily", "@every 1h30m"])(
  "%p is a schedule",
  (schedule) => {
    expect(notesOf(cronJob(`schedule: "${schedule}"\n  timeZone: Asia/Kolkata`))).toEqual([]);
  },
);

test.each([
  ['schedule: "* * * *"', "m.yaml:5: spec.schedule: ", "five fields"],
  ['schedule: "0 0 3 * * *"', "spec.schedule", "five fields"],
  ['schedule: "61 * * * *"', "spec.schedule", "61"],
  ['schedule: "@every 5s"', "spec.schedule", "a minute or more"],
  ['schedule: "CRON_TZ=UTC 0 3 * * *"', "spec.schedule", "Use spec.timeZone"],
  ['schedule: "@daily"\n  timeZone: Paris', "m.yaml:6: spec.timeZone", "is not a time zone"],
  ['schedule: "@daily"\n  concurrencyPolicy: forbid', "spec.concurrencyPolicy", "Forbid"],
])("a CronJob with %p is an error", (spec, place, message) => {
  const [error, ...more] = errorsOf(cronJob(spec));
  expect(error).toContain(place);
  expect(error).toContain(message);
  expect(more).toEqual([]);
});

test("a CronJob's Job is checked as a Job is, and a day that never comes is noted", () => {
  expect(errorsOf(cronJob('schedule: "@daily"', "backoffLimit: -1, "))).toEqual([
    expect.stringContaining("spec.jobTemplate.spec.backoffLimit"),
  ]);
  expect(notesOf(cronJob('schedule: "0 0 30 2 *"'))).toEqual([expect.stringContaining("never comes")]);
});

test("generateName names a Job that is read once, and nothing else", () => {
  const generated = (kind: string) => workload(kind).replace("name: web", "generateName: web-");
  const names = objectsOf(generated("Job"), { nameSuffix: () => "x7k2p" }).map(({ metadata }) => metadata.name);
  expect(names).toEqual(["web-x7k2p", "web-x7k2p-0"]);
  expect(errorsOf(generated("Job"))).toEqual([expect.stringContaining("podwright sync")]);
  expect(() => objectsOf(generated("Deployment"), { nameSuffix: () => "x7k2p" })).toThrow("generateName");
});
