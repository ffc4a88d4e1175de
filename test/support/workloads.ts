import { idle } from "./pods";

/** `podSpec` has one idle container, unless it has its own. Its pods have the label `app: NAME`. */
export function replicated(kind: string, name: string, spec: object = {}, podSpec: object = {}) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [idle()], ...podSpec } };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

export function job(name: string, spec: object = {}, podSpec: object = {}) {
  const template = { spec: { restartPolicy: "Never", containers: [idle()], ...podSpec } };
  return { apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec: { template, ...spec } };
}

export function cronJob(name: string, spec: object = {}, jobSpec: object = {}, podSpec: object = {}) {
  const jobTemplate = { spec: job(name, jobSpec, podSpec).spec };
  return {
    apiVersion: "batch/v1",
    kind: "CronJob",
    metadata: { name },
    spec: { schedule: "* * * * *", timeZone: "Etc/UTC", jobTemplate, ...spec },
  };
}
