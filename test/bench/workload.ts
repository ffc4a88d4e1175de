import type { Container } from "../../core/model/pod";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { allPids, readProc } from "./processes";

export const APP = "app";
export const APP_PORT = 8080;
/** Contenders rename pods, and leave their labels alone. */
export const NAME_LABEL = "bench";

export const HTTP_PROBE = { httpGet: { path: "/", port: APP_PORT }, initialDelaySeconds: 0, periodSeconds: 10 };

const SERVE = `trap "exit 0" TERM; httpd -p ${APP_PORT} -h /www; sleep 1000000 & wait`;
const STAMP = /\0started\0([\w-]+)\0(\d+\.\d+)\0$/;

export type BenchPod = ReturnType<typeof benchPod>;

/**
 * The same pod for every contender: one web server, after `prelude`, which has no single quotes. The first thing that
 * its process does is to put the time in its own command line. A volume for that would cost the kubelet a 300 ms poll.
 */
export function benchPod(name: string, more: Partial<Container> = {}, prelude = "") {
  const command = ["sh", "-c", `exec sh -c '${prelude}\n${SERVE}' started ${name} $EPOCHREALTIME`];
  const containers: [Container] = [{ name: APP, image: TEST_IMAGE, imagePullPolicy: "Never", command, ...more }];
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: { [NAME_LABEL]: name } },
    // The kubelet and bare CRI use no seccomp filter unless asked, and the others do.
    spec: {
      automountServiceAccountToken: false,
      securityContext: { seccompProfile: { type: "Unconfined" } },
      containers,
    },
  };
}

let serial = 0;

/** No name is used twice, so what a failed measurement left running cannot pass for a later one's pod. */
export function podName(): string {
  return `pod-${++serial}`;
}

export interface AppProcess {
  pid: number;
  /** By its own stamp, in milliseconds since the epoch. */
  startedAt: number;
}

/** The first process of each running pod's container, by the pod's name. */
export function runningApps(): Map<string, AppProcess> {
  const apps = new Map<string, AppProcess>();
  for (const pid of allPids()) {
    const [, name, seconds] = STAMP.exec(readProc(pid, "cmdline")) ?? [];
    // Its forks have the same command line.
    if (name && /^NSpid:.*\t1$/m.test(readProc(pid, "status"))) {
      apps.set(name, { pid, startedAt: Number(seconds) * 1000 });
    }
  }
  return apps;
}
